"""``--shared``: one palette or model for all images, and the file in which it is stored."""

import io
import json
import math
import os
from collections.abc import Callable, Iterable
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import imgkmeans as ik
from imgkmeans.batch.finding import is_folder
from imgkmeans.errors import Error, ExistingFileError
from imgkmeans.io.files import write_bytes
from imgkmeans_cli.job import SharedFit
from imgkmeans_cli.options import RunOptions
from imgkmeans_cli.run.naming import Naming
from imgkmeans_cli.run.planning import Planner, make_folder, numbered
from imgkmeans_cli.run.resuming import (
    OutdatedOutputs,
    differing_options,
    fingerprint,
    recorded_options,
)

# How many images' fingerprints are stored: enough to recognise a folder, in a small file.
MOST_RECORDED = 1000


class Provenance(NamedTuple):
    """What a fit was made with. It is stored as the field "run", which `load` ignores."""

    options: dict[str, Any]
    images: frozenset[str]


class StoredFit:
    """A shared fit's file. Outputs depend on it, so it is reused or replaced only on request."""

    def __init__(self, shared: SharedFit, planner: Planner) -> None:
        self.shared, self.planner, self.options = shared, planner, planner.options
        self.path = _fit_path(shared.keyword, self.options, planner.naming)
        planner.reserve(str(self.path), f"the shared {shared.keyword}")
        self.may_reuse = planner.is_finished(str(self.path))
        self.outdated = planner.outdated = OutdatedOutputs(self.path)
        self.images = {found.path: fingerprint(found.path) for found in planner.images}
        recorded = recorded_options(shared.fit, self.options)
        self.provenance = Provenance(recorded, frozenset(self.images.values()))

    def fit_or_load(
        self, images: Iterable[Any], load: Callable[[str], Any], say: Callable[[str], None]
    ) -> Any:
        """Fit and save beside the outputs, unless a run that is being resumed did so."""
        if path := self._reusable(load):
            say(f"Using the {self.shared.keyword} in {path}.")
        else:
            path = self._save(self.shared.fit(images, seed=self.options.seed), say)
            say(f"Saved the shared {self.shared.keyword} as {path}.")
        # A fresh run goes through the file too, so that it cannot differ from a resumed one.
        return self.shared.load(path)

    def _reusable(self, load: Callable[[str], Any]) -> Path | None:
        """The stored fit that this run can resume, if any; raise if a different one is there."""
        if not self.may_reuse:
            return None
        if self.options.in_place:
            earlier = reversed(list(takewhile(os.path.lexists, numbered(self.path))))
            return next((path for path in earlier if self._covers_all(path, load)), None)
        stored = _stored_provenance(self.path)
        if stored is None:
            cause = "has no record of its options"
        elif options := differing_options(stored.options, self.provenance.options):
            cause = f"was fitted with another {options}"
        elif stored.images.isdisjoint(self.provenance.images):
            cause = "was fitted to other images"
        else:
            return self.path
        raise ExistingFileError(
            f"{self.path} {cause}; apply it with --{self.shared.keyword} in place of --shared, "
            "name another folder with -o, or start afresh with --force."
        )

    def _save(self, fitted: Any, say: Callable[[str], None]) -> Path:
        """Store a new fit with its provenance, and return its path."""
        images = sorted(self.provenance.images)[: None if self.options.in_place else MOST_RECORDED]
        run = json.dumps({"options": self.provenance.options, "images": images})
        fitted.save(file := io.BytesIO())
        data = file.getvalue().rstrip().removesuffix(b"}") + f', "run": {run}}}\n'.encode()
        path = self.path
        if path.is_file() and path.read_bytes() == data:
            return path
        if self.options.in_place and os.path.lexists(path):
            path = self.planner.free_name(path)
        elif self.options.force and path.is_file():
            stored = _stored_provenance(path)
            if stored is None or not stored.images <= self.provenance.images:
                say(f"Kept the earlier {self.shared.keyword} as {self.planner.keep_copy(path)}.")
        make_folder(path.parent)
        if self.options.force and not self.options.in_place:
            self.outdated.add(self.planner.all_outputs())
        write_bytes(path, data, overwrite=self.options.force)
        return path

    def _covers_all(self, path: Path, load: Callable[[str], Any]) -> bool:
        """Whether each image is an original that the palette was fitted to, or has its colours."""
        stored = _stored_provenance(path)
        if stored is None or differing_options(stored.options, self.provenance.options):
            return False
        palette = self.shared.load(path)

        def is_unchanged_by_it(image: str) -> bool:
            try:
                return ik.quantize(load(image), palette=palette).error().psnr == math.inf
            except Error:
                return True

        unknown = (image for image, code in self.images.items() if code not in stored.images)
        return all(ik.batch.map(is_unchanged_by_it, unknown))


def _fit_path(keyword: str, options: RunOptions, naming: Naming) -> Path:
    """Where the fit is stored. Beside the inputs it is named after the job, as outputs are."""
    if naming.folder or naming.file:
        return Path(naming.folder or Path(naming.file or "").parent, f"shared-{keyword}.json")
    first = Path(options.inputs[0])
    folder = first if is_folder(str(first)) else first.parent
    return folder / f"shared-{naming.job.name}-{keyword}.json"


def _stored_provenance(path: Path) -> Provenance | None:
    try:
        run = json.loads(path.read_bytes())["run"]
        return Provenance(dict(run["options"]), frozenset(run["images"]))
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
