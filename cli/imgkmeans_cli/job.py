"""What a command does to one image, and what becomes of it.

A command makes a `Job`, whose function turns an image into a `JobResult`. Once that is written,
only an `Outcome` is left, for the console, the table and the report.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from imgkmeans.errors import Error, OptionError

if TYPE_CHECKING:
    from imgkmeans.batch.finding import Found

Save = Callable[..., object]
"""Writes to a binary file in a format, named as in `imgkmeans.io.formats`. For a format with
outlines it also takes a ``tolerance``."""

NO_SMALLER = "it would not shrink"


class JobResult(NamedTuple):
    """What a job made of one image. The callables are called only when their output is wanted.

    Attributes
    ----------
    summary : str
        A few words, such as "16 colours".
    facts : mapping
        Plain values for the JSON line.
    save : callable, optional
        Writes the main output.
    picture : callable, optional
        Gives an array or Pillow image for the report, and for any extra that ``extras`` lacks.
    extras : mapping
        How to write each of the job's further outputs.
    table : callable, optional
        Gives a dict of columns.
    annotations : callable, optional
        Gives, for a tolerance, the image's part of a COCO data set.
    thumbnail : callable, optional
        Gives a picture that the report can shrink better than ``picture``.
    colors : sequence of str
        Hex colours for the report.
    doubt : str, optional
        Why a person should look at this result.
    text : str
        Data for standard output.
    advice : str
        What to try if the result is doubtful.
    """

    summary: str
    facts: Mapping[str, Any] = MappingProxyType({})
    save: Save | None = None
    picture: Callable[[], Any] | None = None
    extras: Mapping[str, Save] = MappingProxyType({})
    table: Callable[[], Mapping[str, Any]] | None = None
    annotations: Callable[[float], dict[str, list]] | None = None
    thumbnail: Callable[[], Any] | None = None
    colors: Sequence[str] = ()
    doubt: str | None = None
    text: str = ""
    advice: str = ""


class SharedFit(NamedTuple):
    """One palette or model for all images, which the job is then given as ``keyword``.

    ``fit(images, seed=...)`` goes once through an iterable and returns something with
    ``save(path)``, which ``load(path)`` reads back. If only some ``images`` are to be fitted on,
    each of them must be readable.
    """

    keyword: str
    fit: Callable[..., Any]
    load: Callable[[Any], Any]
    images: Sequence[str] | None = None


class ColorRequest(NamedTuple):
    """What the user asked of the colours, which decides what ``--in-place`` may change.

    ``names_colors`` is whether any are given or shared, and ``names_srgb`` whether those mean sRGB
    rather than each file's own space.
    """

    colors: int | None = None
    depth: int | None = None
    max_bytes: int | None = None
    has_palette: bool = False
    has_quality: bool = False
    has_weights: bool = False
    names_colors: bool = False
    names_srgb: bool = False


class Job(NamedTuple):
    """A command's work on each image. It is picklable, so that it can go to a cluster.

    Attributes
    ----------
    run : callable
        Called with the image, ``seed``, ``progress`` and the reading options.
    name : str or None
        What the default output adds to the input's stem. None: no file unless one is asked for.
    extras : sequence of str
        Further outputs, by what they add to the main one's stem, such as "overlay.png".
    keeps : {"animation", "tiff"} or None
        The inputs whose own format is the default for their output.
    unsuitable : mapping, optional
        The command's formats that this output cannot have, each with what follows "cannot hold".
    shared : SharedFit, optional
        What to fit on all images first.
    together : bool
        Whether ``run`` is called just once, with an iterable of all images.
    has_frames : bool
        Whether, taken together, they are frames: in natural order, and none may be missing.
    note : str
        Said after the summary of many images.
    reduction : ColorRequest
        For a job that takes the options of `quantize`, and so can work in place.
    needs_color : bool
        Whether measurements, such as several bands, are bad files to leave out of a fit on many.
    takes_format : bool
        Whether ``run`` is also given the main output's ``format``.
    chunked : bool
        Whether ``run`` takes images in chunks.
    for_images : callable, optional
        Completes the job once the images, and any folder for outputs, are known.
    own_options : mapping, optional
        By an image's path, what else ``run`` is given for that one.
    """

    run: Callable[..., JobResult]
    name: str | None
    extras: Sequence[str] = ()
    keeps: Literal["animation", "tiff"] | None = None
    unsuitable: Mapping[str, str] | None = None
    shared: SharedFit | None = None
    together: bool = False
    has_frames: bool = False
    note: str = ""
    reduction: ColorRequest = ColorRequest()
    needs_color: bool = False
    takes_format: bool = False
    chunked: bool = False
    for_images: "Callable[[Job, Sequence[Found], str | None], Job] | None" = None
    own_options: Mapping[str, Mapping[str, Any]] | None = None


class KeepOriginal(Error):
    """Ends the work on an image without a failure. The message follows "kept, because"."""


@dataclass(eq=False, repr=False)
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
    coco: dict[str, list] | None = None
    colors: Sequence[str] = ()
    thumbnails: Sequence[str] = ()
    wrong_usage: bool = False
    advice: str = ""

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


def encode(save: Save, format: str) -> bytes:
    """The bytes that a `Save` writes."""
    save(file := BytesIO(), format)
    return file.getvalue()
