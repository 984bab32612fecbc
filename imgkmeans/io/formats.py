"""The names of file formats. Imports nothing heavy, so the command line can use it early."""

from collections.abc import Sequence

from imgkmeans.errors import OptionError

INDEXED_FORMATS = ("png", "gif", "webp", "tiff", "bmp", "npy")
PICTURE_FORMATS = ("png", "jpeg", "webp", "tiff", "bmp", "npy")
LABEL_FORMATS = ("png", "tiff", "npy", "json")
MASK_FORMATS = ("png", "tiff", "webp", "bmp", "npy", "json")
MEMBERSHIP_FORMATS = ("tiff", "npy")
PALETTE_FORMATS = ("json", "gpl", "hex", "pal", "act", "ase", "txt", "css", "png")

_OTHER_SPELLINGS = {
    "apng": "png",
    "jfif": "jpeg",
    "jpe": "jpeg",
    "jpg": "jpeg",
    "mpo": "jpeg",
    "tif": "tiff",
}
_ONLY_READ = ("avif", "avifs", "heic", "heif", "hif", "pbm", "pgm", "pnm", "ppm")

# TIFF under its own names, and under those of slide scanners and microscopes.
TIFF_SUFFIXES = (
    *(".tif", ".tiff", ".btf", ".tf2", ".tf8", ".ptif", ".ptiff"),
    *(".svs", ".ndpi", ".scn", ".bif", ".qptiff", ".lsm", ".stk"),
)

# For finding images in a folder. When a file is read, its content decides.
IMAGE_SUFFIXES = frozenset(
    f".{name}" for name in (*INDEXED_FORMATS, *PICTURE_FORMATS, *_OTHER_SPELLINGS, *_ONLY_READ)
).union(TIFF_SUFFIXES)


def format_name(spelling: str) -> str:
    """Return a format's one name, given any spelling of it or a suffix: ``.JPG`` is ``jpeg``."""
    name = spelling.lower().removeprefix(".")
    return _OTHER_SPELLINGS.get(name, name)


def check_format(format: str, choices: Sequence[str], what: str) -> None:
    """Refuse a format that cannot hold this kind of result."""
    if format not in choices:
        raise OptionError(f"Cannot save {what} as {format!r}; use one of {', '.join(choices)}.")
