"""Which output has which file, so that no two of a run replace each other."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count
from pathlib import Path

from imgkmeans.batch.finding import Found
from imgkmeans.errors import OptionError
from imgkmeans.io.files import write_bytes
from imgkmeans_cli.naming import STREAM, Naming


class Claims:
    """Tells files by their real paths, since outputs are written through symbolic links."""

    def __init__(self) -> None:
        self.owners: dict[str, str] = {}
        self._real_folder = cache(os.path.realpath)

    def claim(self, path: str, owner: str) -> None:
        """Give a file to an output, named as a message would; raise if another has it."""
        if path == STREAM:
            return
        real = self._real(path)
        first = self.owners.setdefault(real, owner)
        if first != owner and not Path(real).is_char_device():
            raise OptionError(f"{path} would be both {first} and {owner}; give each its own file.")

    def claim_outputs(self, source: str, outputs: Sequence[str], fallback: str | None) -> None:
        """Claim an image's files: the main output or the copy in its stead, then the extras."""
        mains = [*outputs[:1], *filter(None, [fallback])]
        for path in mains:
            if path != source:
                self.claim(path, f"the output of {source}")
        for number, path in enumerate(outputs[1:], 2):
            self.claim(path, f"output {number} of {source}")

    def check_early(self, naming: Naming, images: Sequence[Found], stems: Sequence[str]) -> None:
        """Raise before any work if an image's output has the name of a file claimed so far."""
        names = "/".join(map(os.path.basename, self.owners))
        for found, stem in zip(images, stems, strict=True) if names else ():
            # Naming the outputs in full may open the image.
            if naming.file or os.path.normcase(os.path.basename(naming.base(stem))) in names:
                self.claim_outputs(found.path, naming.outputs(found.path, stem)[1], None)

    def keep_copy(self, path: Path) -> Path:
        """Copy a file that is about to be replaced to the first free name beside it."""
        copy = self.free_name(path)
        write_bytes(copy, path.read_bytes(), overwrite=False)
        return copy

    def free_name(self, path: Path) -> Path:
        """The first of the numbered names that neither a file nor an output has."""
        names = (name for name in numbered(path) if not os.path.lexists(name))
        return next(name for name in names if self._real(str(name)) not in self.owners)

    def _real(self, path: str) -> str:
        folder, name = os.path.split(os.path.realpath(path) if os.path.islink(path) else path)
        return os.path.normcase(os.path.join(self._real_folder(folder), name))


def numbered(path: Path) -> Iterator[Path]:
    """The path itself, then a-2.json, a-3.json and so on."""
    yield path
    yield from (path.with_stem(f"{path.stem}-{number}") for number in count(2))
