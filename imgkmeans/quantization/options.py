"""The options of `quantize`, `fit_palette` and `extract_palette`. Importing them needs no NumPy."""

from collections.abc import Hashable, Sized
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from typing import IO, TYPE_CHECKING, Literal, Protocol, TypeAlias, Union

from imgkmeans.core.registry import AlgorithmName, InitName
from imgkmeans.errors import (
    OptionError,
    Size,
    check_choice,
    check_integer,
    check_number,
    check_size,
)
from imgkmeans.io.formats import MOST_COLORS
from imgkmeans.options import TaskOptions

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import ArrayLike, NDArray

    from imgkmeans.io.reading import ImageLike


Space = Literal["oklab", "lab", "rgb"]
Effort = Literal["fast", "default", "max"]
Dither = Literal["adaptive", "floyd-steinberg", "atkinson", "bayer", "blue-noise"]
Depth = Literal[8, 16]
Style = Literal["dominant", "vivid"]


class HasEntries(Protocol):
    """A `Palette`."""

    entries: "NDArray"


Colors: TypeAlias = Union[
    HasEntries, str, PathLike[str], IO[bytes], "ArrayLike", "Sequence[str | ArrayLike]"
]
"""A `Palette`, a palette file, text such as ``"#f80 black"``, or a sequence or array of colours."""


@dataclass(frozen=True, eq=False, repr=False)
class FitOptions(TaskOptions):
    """How a palette is fitted. Colours and `init` are checked when they are first used."""

    colors: int | Literal["auto"] | None = None
    _: KW_ONLY
    space: Space = "oklab"
    effort: Effort = "default"
    keep: Colors = ()
    algorithm: AlgorithmName = "auto"
    init: InitName | Colors = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("space", self.space, Space)
        check_choice("effort", self.effort, Effort)
        check_choice("algorithm", self.algorithm, AlgorithmName)
        if self.colors is not None and not self.is_automatic:
            check_integer("colors", self.colors, 1, MOST_COLORS)
        check_integer("seed", self.seed, 0)

    @property
    def is_automatic(self) -> bool:
        """Whether the number of colours is to follow from the image."""
        return isinstance(self.colors, str) and self.colors == "auto"


@dataclass(frozen=True, eq=False, repr=False)
class ExtractOptions(FitOptions):
    """The options of `extract_palette`."""

    colors: int | Literal["auto"] = 6
    _: KW_ONLY
    ignore: Colors = ()
    style: Style = "dominant"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("style", self.style, Style)
        is_default = self.algorithm == "auto" and isinstance(self.init, str) and self.init == "auto"
        if self.style == "vivid" and not is_default:
            raise OptionError("The vivid style uses no k-means, so give no algorithm or init.")
        if not self.is_automatic:
            check_integer("colors", self.colors, 1, MOST_COLORS)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PaletteOptions(FitOptions):
    """The options of `fit_palette`."""

    matte: Colors | None = None
    depth: Depth | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.depth not in (None, 8, 16):
            raise OptionError(f"depth must be 8 or 16 bits, not {self.depth!r}.")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class QuantizeOptions(PaletteOptions):
    """The options of `quantize`."""

    quality: float | tuple[float, float] | None = None
    size: Size | None = None
    dither: bool | Dither = False
    dither_strength: float = 1.0
    linear_light: bool = False
    palette: Colors | None = None
    weights: "ImageLike | None" = None
    max_error: float | None = None
    max_bytes: int | None = None
    format: str | None = None
    durations: "float | Sequence[float] | NDArray | None" = None
    keep_profile: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        keeps = self.keep is not None and (not isinstance(self.keep, Sized) or len(self.keep) > 0)
        if self.palette is not None and (self.colors is not None or keeps):
            raise OptionError("A palette fixes the colours, so give no colors or keep with it.")
        if not isinstance(self.dither, Hashable) or self.dither not in (True, False):
            check_choice("dither", self.dither, Dither)
        check_number("dither_strength", self.dither_strength, 0, 1)
        if self.max_error is not None:
            check_number("max_error", self.max_error, 0)
        if self.max_bytes is not None:
            check_integer("max_bytes", self.max_bytes, 1)
        if self.quality_range and self.max_error is not None:
            raise OptionError("quality and max_error both limit the error, so give only one.")
        if self.size is not None:
            self._store(size=check_size(self.size))
        if self.has_budget and self.is_automatic:
            raise OptionError(
                "quality, max_error and max_bytes choose the colour count, so leave out 'auto'."
            )

    @property
    def dither_method(self) -> Dither | None:
        """The method of dithering, or None if there is to be none."""
        if not self.dither or self.dither_strength == 0:
            return None
        return self.dither if isinstance(self.dither, str) else "adaptive"

    @property
    def quality_range(self) -> tuple[float, float] | None:
        """The least quality to accept, and the one to aim at."""
        if self.quality is None:
            return None
        ends = self.quality if isinstance(self.quality, tuple | list) else [self.quality] * 2
        scores = [check_number("quality", end, 0, 100) for end in ends]
        if len(scores) != 2 or scores[0] > scores[1]:
            raise OptionError(f"A range of quality is (least, aim), not {self.quality!r}.")
        return scores[0], scores[1]

    @property
    def has_budget(self) -> bool:
        """Whether a limit on the score, the error or the size decides the number of colours."""
        return (self.quality, self.max_error, self.max_bytes) != (None, None, None)

    @property
    def needs_all_pixels(self) -> str | None:
        """What keeps an image from being quantized tile by tile, if anything does."""
        for name in "quality", "size", "weights", "durations", "max_error", "max_bytes":
            if getattr(self, name) is not None:
                return name
        is_local = self.dither_method in (None, "bayer", "blue-noise")
        return None if is_local else "Error diffusion, unlike blue-noise dithering,"
