"""``--shared``: one palette or model fitted on all images."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from imgkmeans import batch
from imgkmeans.batch.finding import Found, is_folder
from imgkmeans.batch.job import Shared
from imgkmeans.batch.naming import Naming
from imgkmeans.batch.outcome import Outcome
from imgkmeans.batch.planning import Planner
from imgkmeans.batch.processing import Processor
from imgkmeans.batch.saving import make_folder
from imgkmeans.errors import Error
from imgkmeans_cli.console import Console
from imgkmeans_cli.options import Settings


def fit_or_load(
    shared: Shared, processor: Processor, settings: Settings, planner: Planner, console: Console
) -> Any:
    """Fit and save beside the outputs, unless a run that is being resumed did so."""
    path = _fit_path(shared.keyword, settings, planner.naming)
    if planner.is_finished(str(path)):
        console.say(f"Using the {shared.keyword} in {path}.")
    else:
        # A bad file is named when its own turn comes.
        sources = readable(processor, planner.images, console, failures=[])
        fitted = shared.fit(sources, seed=settings.seed)
        make_folder(path.parent)
        fitted.save(path)
        console.say(f"Saved the shared {shared.keyword} as {path}.")
    # A fresh run goes through the file too, so that it cannot differ from a resumed one.
    return shared.load(path)


def readable(
    processor: Processor, images: Sequence[Found], console: Console, failures: list[Outcome]
) -> Iterator[Any]:
    """Decode the images side by side and yield those that can be read; raise if none can."""
    console.bar.begin("Fitting", len(images))
    sources = batch.map(processor.load, (found.path for found in images), errors="return")
    for found, source in zip(images, sources, strict=True):
        console.bar.advance()
        if not isinstance(source, Error):
            yield source
        elif len(failures) + 1 < len(images):
            failures.append(Outcome.failure(found.path, source))
        else:
            raise source


def _fit_path(keyword: str, settings: Settings, naming: Naming) -> Path:
    """Beside the inputs, runs with different outputs may meet, so each has its own fit."""
    if naming.folder or naming.file:
        return Path(naming.folder or Path(naming.file or "").parent, f"shared-{keyword}.json")
    first = Path(settings.inputs[0])
    folder = first if is_folder(str(first)) else first.parent
    return folder / f"shared-{naming.job.name}-{keyword}.json"
