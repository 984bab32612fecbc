"""What became of one image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from imgkmeans.errors import Error, OptionError

NO_SMALLER = "it would not shrink"


class KeepOriginal(Error):
    """Ends the work on an image without a failure. The message follows "kept, because"."""


@dataclass
class Outcome:
    """Small and picklable: it holds no pixels but thumbnails, and data bound for a stream.

    The summary of a "kept" original says why. A "skipped" image's outputs were there already.
    """

    source: str
    status: Literal["done", "kept", "skipped", "planned", "failed"]
    summary: str = ""
    outputs: Sequence[str] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)
    doubt: str | None = None
    text: str = ""
    data: bytes | None = None
    bytes_in: int | None = None
    bytes_out: int | None = None
    seconds: float = 0.0
    table: dict[str, list] | None = None
    colors: Sequence[str] = ()
    thumbnails: Sequence[str] = ()
    wrong_usage: bool = False

    @classmethod
    def failure(cls, source: str, error: Exception) -> Self:
        """The outcome of work that an error ended."""
        if isinstance(error, KeepOriginal):
            return cls(source, "kept", str(error))
        return cls(source, "failed", explain(error), wrong_usage=isinstance(error, OptionError))


def explain(error: Exception) -> str:
    """One sentence for any error."""
    if isinstance(error, Error):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory; try fewer --threads, or a tiled TIFF."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}." if error.filename else f"{error.strerror}."
    return f"A fault in imgkmeans ({type(error).__name__}: {error}); PYTHONDEVMODE=1 shows where."
