"""What a command does to one image, and what becomes of it.

A command makes a `Job`, whose function turns an image into a `JobResult`. Once that is written,
only an `Outcome` is left, for the console, the table and the report.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from imgkmeans.errors import Error, OptionError

if TYPE_CHECKING:
    from imgkmeans.batch.finding import Found
    from imgkmeans.quantization.options import QuantizeOptions

Save = Callable[..., object]
"""Writes to a binary file in a format, named as in `imgkmeans.io.formats`. For a format with
outlines it also takes a ``tolerance``."""

# Reasons to keep an original that are too usual to be listed in a folder's run.
NO_SMALLER = "it would not shrink"
REDUCED = "it is reduced already; -o writes a further reduced copy"


class JobResult(NamedTuple):
    """What a job made of one image. Its functions are called only if their output is wanted."""

    summary: str  # a few words, such as "16 colours"
    facts: Mapping[str, Any] = {}  # for the JSON line
    save: Save | None = None  # writes the main output
    thumbnail: Callable[[], Any] | None = None  # gives the image that the report shows
    extras: Mapping[str, Save] = {}  # how to write each of the job's further outputs
    table: Callable[..., Mapping[str, Any]] | None = None  # gives columns, with any --properties
    annotations: Callable[[float], dict[str, list]] | None = None  # COCO's, given a tolerance
    colors: Sequence[str] = ()  # in hex, for the report
    doubt: str | None = None  # why a person should look at this result
    advice: str = ""  # what to try if there is a doubt
    text: str = ""  # for standard output


class SharedFit(NamedTuple):
    """One palette or model that is fitted to all images before any is worked on."""

    keyword: str  # under which the job is then given it
    fit: Callable[..., Any]  # takes an iterable of images and a seed; the result has `save`
    load: Callable[[Any], Any]  # reads back what `save` wrote
    images: Sequence[str] | None = None  # if only these are fitted on; each must be readable


class Job(NamedTuple):
    """A command's work on each image. It is picklable, so that it can go to a cluster."""

    run: Callable[..., JobResult]  # called with the image, seed, progress and reading options
    name: str | None  # added to the input's stem to name the output; None writes no file unasked
    extras: Sequence[str] = ()  # the endings of further outputs' names, such as "overlay.png"
    keeps: Literal["animation", "tiff"] | None = None  # inputs whose format the output keeps
    unsuitable: Mapping[str, str] = {}  # formats to refuse, each with what it "cannot hold"
    shared: SharedFit | None = None
    together: bool = False  # whether `run` is called just once, with an iterable of all images
    has_frames: bool = False  # whether the inputs are frames: sorted naturally, and all required
    note: str = ""  # printed after the summary of many images
    needs_color: bool = False  # whether a shared fit leaves out images that are not colour or grey
    chunked: bool = False  # whether `run` takes images in chunks
    # What was asked of `quantize`, for --in-place. Such a job is also given the output's `format`.
    request: "QuantizeOptions | None" = None
    # Completes the job once the images, and any folder for outputs, are known.
    for_images: "Callable[[Job, Sequence[Found], str | None], Job] | None" = None
    own_options: Mapping[str, Mapping[str, Any]] = {}  # further keywords of `run`, by image


class KeepOriginal(Error):
    """Ends the work on an image without a failure. Its message gives the reason."""


@dataclass(eq=False, repr=False)
class Outcome:
    """What became of one image. It is small enough to pass between processes.

    If the original was "kept", the summary says why. A "skipped" image's outputs existed already.
    """

    source: str
    status: Literal["done", "kept", "skipped", "planned", "failed"]
    summary: str = ""
    outputs: Sequence[str] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)
    doubt: str | None = None
    advice: str = ""
    text: str = ""
    data: bytes | None = None  # an output that goes to standard output
    bytes_in: int | None = None
    bytes_out: int | None = None
    seconds: float = 0.0
    table: dict[str, list] | None = None
    coco: dict[str, list] | None = None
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


def saving(draw: Callable[[], Any]) -> Save:
    """The `Save` of a picture that is drawn only if it is wanted."""
    return lambda file, format: draw().save(file, format)


def encode(save: Save, format: str) -> bytes:
    """The bytes that a `Save` writes."""
    save(file := BytesIO(), format)
    return file.getvalue()
