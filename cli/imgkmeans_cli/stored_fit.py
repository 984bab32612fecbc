"""The file of a shared fit: where it is, who may reuse it, and what becomes of an earlier one."""

import io
import json
import math
import os
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import imgkmeans as ik
from imgkmeans.batch.finding import is_folder
from imgkmeans.errors import Error, ExistingFileError
from imgkmeans.io.files import write_bytes
from imgkmeans_cli.claims import Claims, numbered
from imgkmeans_cli.job import SharedFit
from imgkmeans_cli.naming import Naming
from imgkmeans_cli.options import Settings
from imgkmeans_cli.planning import Planner
from imgkmeans_cli.provenance import differing_options, fingerprint, recorded_options
from imgkmeans_cli.saving import make_folder

# Fingerprints enough to know the images again, while the file stays small.
MOST_RECORDED = 1000


class Run(NamedTuple):
    """What a fit was made with. It is stored as a further field, which `load` passes over."""

    options: dict[str, Any]
    images: frozenset[str]


class StoredFit:
    """Outputs rest on their fit, so it serves only the run that made it, and is never lost."""

    def __init__(
        self, shared: SharedFit, settings: Settings, planner: Planner, claims: Claims
    ) -> None:
        self.shared, self.settings, self.claims = shared, settings, claims
        self.path = _fit_path(shared.keyword, settings, planner.naming)
        claims.claim(str(self.path), f"the shared {shared.keyword}")
        self.is_offered = planner.is_finished(str(self.path))
        self.images = {found.path: fingerprint(found.path) for found in planner.images}
        self.run = Run(recorded_options(shared.fit, settings), frozenset(self.images.values()))

    def resumed(self, load: Callable[[str], Any]) -> Path | None:
        """The fit that this run goes on with, if any; raise if another run's is in the way."""
        if not self.is_offered:
            return None
        if self.settings.in_place:
            earlier = reversed(list(takewhile(os.path.lexists, numbered(self.path))))
            return next((path for path in earlier if self._covers_all(path, load)), None)
        stored = _stored_run(self.path)
        if stored is None:
            cause = "has no record of its options"
        elif options := differing_options(stored.options, self.run.options):
            cause = f"was fitted with another {options}"
        elif stored.images.isdisjoint(self.run.images):
            cause = "was fitted to other images"
        else:
            return self.path
        raise ExistingFileError(
            f"{self.path} {cause}; apply it with --{self.shared.keyword} in place of --shared, "
            "name another folder with -o, or start afresh with --force."
        )

    def save(self, fitted: Any, say: Callable[[str], None]) -> Path:
        """Store a new fit with its run, and return where."""
        images = sorted(self.run.images)[: None if self.settings.in_place else MOST_RECORDED]
        run = json.dumps({"options": self.run.options, "images": images})
        fitted.save(file := io.BytesIO())
        data = file.getvalue().rstrip().removesuffix(b"}") + f', "run": {run}}}\n'.encode()
        path = self.path
        if path.is_file() and path.read_bytes() == data:
            return path
        if self.settings.in_place and os.path.lexists(path):
            path = self.claims.free_name(path)
        elif self.settings.force and path.is_file():
            stored = _stored_run(path)
            if stored is None or not stored.images <= self.run.images:
                say(f"Kept the earlier {self.shared.keyword} as {self.claims.keep_copy(path)}.")
        make_folder(path.parent)
        write_bytes(path, data, overwrite=self.settings.force)
        return path

    def _covers_all(self, path: Path, load: Callable[[str], Any]) -> bool:
        """Whether each image is an original that the palette was fitted to, or has its colours."""
        stored = _stored_run(path)
        if stored is None or differing_options(stored.options, self.run.options):
            return False
        palette = self.shared.load(path)

        def is_unchanged_by_it(image: str) -> bool:
            try:
                return ik.quantize(load(image), palette=palette).error().psnr == math.inf
            except Error:
                return True

        unknown = (image for image, code in self.images.items() if code not in stored.images)
        return all(ik.batch.map(is_unchanged_by_it, unknown))


def _fit_path(keyword: str, settings: Settings, naming: Naming) -> Path:
    """Beside the inputs, runs with different outputs may meet, so each has its own fit."""
    if naming.folder or naming.file:
        return Path(naming.folder or Path(naming.file or "").parent, f"shared-{keyword}.json")
    first = Path(settings.inputs[0])
    folder = first if is_folder(str(first)) else first.parent
    return folder / f"shared-{naming.job.name}-{keyword}.json"


def _stored_run(path: Path) -> Run | None:
    try:
        run = json.loads(path.read_bytes())["run"]
        return Run(dict(run["options"]), frozenset(run["images"]))
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
