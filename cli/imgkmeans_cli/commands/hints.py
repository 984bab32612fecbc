"""``--hints``: which image each file of hints belongs to."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from imgkmeans.batch.finding import Finder, Found
from imgkmeans.errors import InputError, OptionError
from imgkmeans.io.files import lies_within
from imgkmeans_cli.console import counted
from imgkmeans_cli.job import Job


def with_hints(hints: Path, job: Job, images: Sequence[Found], output_folder: str | None) -> Job:
    """Give each image the hints that match it. A shared model learns from those images alone."""
    if output_folder and hints.is_dir() and lies_within(output_folder, hints):
        raise OptionError(
            f"Outputs in {hints} would be taken for hints; name another place with -o."
        )
    if hints.is_file() and len(images) == 1:
        paired, spare = {images[0].path: hints}, list[str]()
    else:
        paired, spare = _paired_by_name(hints, images)
    if not paired:
        raise InputError(
            f"No image matches the hints in {hints}; name each file as its image is, "
            "such as a.png for a.jpg."
        )
    shared = job.shared and job.shared._replace(
        fit=partial(job.shared.fit, hints=list(paired.values())), images=list(paired)
    )
    note = ""
    if spare:
        note = f"No image matches {counted(len(spare), 'file')} of hints, such as {spare[0]}."
    own_options = {image: {"hints": file} for image, file in paired.items()}
    return job._replace(shared=shared, own_options=own_options, note=note)


def _paired_by_name(hints: Path, images: Sequence[Found]) -> tuple[dict[str, Path], list[str]]:
    """Each image's hints, in the images' order, and the files that match none."""
    files = defaultdict(list)
    for found in Finder().gather([str(hints)]):
        files[_name(found)].append(found.path)
    owners: dict[str, str] = {}
    for image in images:
        matches = files.get(image.relative) or files.get(_name(image), [])
        if len(matches) > 1:
            raise InputError(f"{' and '.join(matches)} are both hints for {image.path}; keep one.")
        if matches and (owner := owners.setdefault(matches[0], image.path)) != image.path:
            raise InputError(f"{matches[0]} matches both {owner} and {image.path}; rename one.")
    spare = [path for paths in files.values() for path in paths if path not in owners]
    return {image: Path(file) for file, image in owners.items()}, spare


def _name(found: Found) -> str:
    return found.relative.removesuffix(Path(found.relative).suffix)
