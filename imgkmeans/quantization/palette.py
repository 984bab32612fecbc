"""A list of colours, with the share of the image that each covers."""

from collections.abc import Callable, Sized
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from imgkmeans.errors import InputError
from imgkmeans.forks import cached_property
from imgkmeans.imaging.depth import to_depth, to_rgba, without_opaque_alpha
from imgkmeans.io.files import Destination, is_file, save
from imgkmeans.io.formats import MOST_COLORS
from imgkmeans.io.palettes.notation import parse_colors, to_hex
from imgkmeans.io.picture import ShownAsPicture
from imgkmeans.quantization.appearance import WORKING_SPACES
from imgkmeans.quantization.matching.mapping import Mapper
from imgkmeans.quantization.options import Colors, Space

if TYPE_CHECKING:
    from imgkmeans.quantization.roles import Role

_STRIP = 48, 512  # the picture's height and width


class Palette(ShownAsPicture):
    """Colours in a fixed order.

    Parameters
    ----------
    colors : str, sequence or array
        Such as ``"#000 #fff"``, ``["red", (0, 128, 255)]`` or a (k, 3) or (k, 4) array.
    shares : array-like of shape (k,) or callable, optional
        How much of an image each colour covers; by default they are equal. A function that gives
        them is called when they are first needed.

    Attributes
    ----------
    entries : ndarray of shape (k, 3) or (k, 4)
        sRGB at the depth of the image that they came from, with alpha if one is not opaque.
    shares : ndarray of shape (k,)
        Fractions that sum to 1.
    """

    _most: float = MOST_COLORS

    def __init__(
        self, colors: Colors, shares: ArrayLike | Callable[[], ArrayLike] | None = None
    ) -> None:
        self.entries = without_opaque_alpha(listed_colors(colors))
        self.entries.flags.writeable = False  # or the mappers would go stale
        count = len(self.entries)
        if not 1 <= count <= self._most:
            raise InputError(f"A palette has 1 to {MOST_COLORS:,} colours, not {count:,}.")
        if callable(shares):
            self._count_shares = shares
        else:
            self.shares = _as_shares(np.ones(count) if shares is None else shares, count)
        self._mappers: dict[tuple[Space, bool], Mapper] = {}

    @classmethod
    def load(cls, file: Any) -> "Palette":
        """Read a palette file, or take the colours of an image that has few."""
        from imgkmeans.io.palettes import read_palette

        return cls(*read_palette(file))

    @cached_property
    def shares(self) -> np.ndarray:
        """The share of the image that each colour covers."""
        return _as_shares(self._count_shares(), len(self))

    @property
    def colors(self) -> np.ndarray:
        """The entries as uint8."""
        return to_depth(self.entries, np.uint8)

    @property
    def hex(self) -> list[str]:
        """The entries as ``#rrggbb``, or ``#rrggbbaa`` where they are not opaque."""
        return to_hex(self.entries)

    def roles(self) -> "dict[str, Role]":
        """Name colours for a theme.

        Returns
        -------
        dict
            Of ``"vibrant"``, ``"dark-vibrant"``, ``"light-vibrant"``, ``"muted"``, ``"dark-muted"``
            and ``"light-muted"``, those that some opaque colour suits. Each has its ``color`` and
            a ``text`` colour that meets WCAG AA on it, both as ``#rrggbb``.

        Examples
        --------
        >>> ik.Palette("crimson ivory").roles()["vibrant"]
        Role(color='#dc143c', text='#ffffff')
        """
        from imgkmeans.quantization.roles import assign_roles

        return assign_roles(self.colors, self.shares)

    def save(self, file: Destination, format: str | None = None, *, overwrite: bool = True) -> None:
        """Write the palette in the format that the file's suffix names; JSON loses nothing."""
        from imgkmeans.io.palettes import encode_palette

        if len(self) > MOST_COLORS:
            raise InputError(
                f"A palette file holds at most {MOST_COLORS:,} colours, and this lossless result "
                f"has {len(self):,}; quantize with colors (--colors) for a palette."
            )
        save(
            file,
            lambda name: encode_palette(self.entries, self.shares, name, self.roles),
            format,
            overwrite,
            "json",
        )

    def __len__(self) -> int:
        return len(self.entries)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Palette) and np.array_equal(self._levels, other._levels)

    def __hash__(self) -> int:
        return hash(self._levels.tobytes())

    def __repr__(self) -> str:
        shown = " ".join(to_hex(self.entries[:16]))
        return f"Palette({shown!r})" if len(self) <= 16 else f"<Palette of {len(self)}: {shown} …>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Palette, (self.entries, self.shares)

    @property
    def _levels(self) -> np.ndarray:
        """The entries in 0..1, where a number means the same at every depth."""
        return to_depth(self.entries, np.float64) + 0.0  # adding turns -0 into 0

    def _picture(self) -> np.ndarray:
        from imgkmeans.io.previews import draw_strip

        return draw_strip(self.colors, self.shares, *_STRIP)


class ResultPalette(Palette):
    """The palette of a result, which as a lossless copy may have any number of colours."""

    _most = np.inf


def as_palette(value: Colors) -> Palette:
    """A palette as options take it: a `Palette`, a file, or colours."""
    if isinstance(value, Palette):
        return value
    palette = Palette.load(value) if _names_file(value) else Palette(value)
    return _last_used(palette, palette.entries.dtype)


@lru_cache(1)
def _last_used(palette: Palette, depth: np.dtype) -> Palette:
    """The equal palette of the call before, so that a loop over images keeps its search tables."""
    return palette


def mapper_of(palette: Palette, space: Space, eight_bit: bool) -> Mapper:
    """A palette's search tables for a working space, at its own depth or at 8 bits, built once."""
    if (space, eight_bit) not in palette._mappers:
        from imgkmeans.quantization.matching.neutrals import keeping_greys

        entries = to_rgba(palette.colors if eight_bit else palette.entries)
        working = WORKING_SPACES[space]
        if space != "rgb":
            working = keeping_greys(working, entries)
        palette._mappers[space, eight_bit] = Mapper(entries, working)
    return palette._mappers[space, eight_bit]


def listed_colors(colors: Any) -> np.ndarray:
    """Any number of colours, given as a palette, a file, text or numbers, as new (n, 4) entries."""
    if isinstance(colors, Palette) or _names_file(colors):
        return to_rgba(as_palette(colors).entries)
    if colors is None or (isinstance(colors, Sized) and len(colors) == 0):
        return np.empty((0, 4), np.uint8)
    is_table = isinstance(colors, np.ndarray) and colors.shape[1:] in ((3,), (4,))
    if is_table and colors.dtype in (np.uint8, np.uint16):
        return to_rgba(colors)
    if is_table and colors.dtype.kind == "f" and colors.min() >= 0 and colors.max() <= 1:
        return to_rgba(colors.astype(np.promote_types(colors.dtype, np.float32)))
    return to_rgba(parse_colors(colors))


def _as_shares(weights: ArrayLike, count: int) -> np.ndarray:
    shares = np.asarray(weights, float)
    if shares.shape != (count,) or not (0 < shares.sum() < np.inf and shares.min() >= 0):
        raise InputError(f"Give one share of 0 or more for each of the {count} colours.")
    return shares if abs(shares.sum() - 1) < 1e-12 else shares / shares.sum()


def _names_file(value: object) -> bool:
    """Text is a file's name if it has a suffix, which no way of writing colours has."""
    return Path(value).suffix[1:].isalpha() if isinstance(value, str) else is_file(value)
