"""``--shared``: one palette or model fitted on all images."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from imgkmeans import batch
from imgkmeans.batch.finding import Found
from imgkmeans.errors import Error
from imgkmeans_cli.console import Console
from imgkmeans_cli.outcome import Outcome
from imgkmeans_cli.processing import Processor

if TYPE_CHECKING:
    from imgkmeans_cli.stored_fit import StoredFit


def fit_or_load(
    stored: "StoredFit", processor: Processor, images: Sequence[Found], console: Console
) -> Any:
    """Fit and save beside the outputs, unless a run that is being resumed did so."""
    shared = stored.shared
    if path := stored.resumed(processor.load):
        console.say(f"Using the {shared.keyword} in {path}.")
    else:
        # A bad file is named when its own turn comes.
        sources = readable(processor, images, console, failures=[])
        path = stored.save(shared.fit(sources, seed=stored.settings.seed), console.say)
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
