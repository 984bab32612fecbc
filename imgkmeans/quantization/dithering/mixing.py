"""How a palette's entries mix, which every dithering method needs to know.

Colours mix by averaging their sRGB values or, with `linear_light`, their light. Between entries
that lie close together any space is nearly straight, so a sum of colour and error is matched in the
working space. Inks lie far apart, and are matched in the values that mix.
"""

import functools
from typing import NamedTuple

import numpy as np

from imgkmeans.imaging.color import JPEG_LUMA, LUMA, SPACES, to_linear
from imgkmeans.imaging.depth import to_depth
from imgkmeans.quantization.appearance import opacity
from imgkmeans.quantization.dithering.gamut import GREY_NODES, clipped, project, table_nodes
from imgkmeans.quantization.matching.mapping import Mapper
from imgkmeans.quantization.matching.nearest import Batch
from imgkmeans.quantization.matching.neutrals import MOST_INKS, chroma_stretch, neutral_entries
from imgkmeans.runtime import inline, lanes
from imgkmeans.runtime.lanes import WIDTH

# The weight of chroma against luma when a colour is moved into the palette's gamut; 1 is about as
# in RGB. Less keeps its brightness. Inks need more, or a chart's colours would come out alike.
_GAMUT_CHROMA, _INK_GAMUT_CHROMA = 0.4, 1.6
_INK_CHROMA = 0.7  # the same when an ink is chosen: less gives a finer, more colourful grain
_INK_SPACING = 0.22  # entries farther apart than this are matched as inks
# Where entries lie close together, a colour may stay this far outside their gamut, in sRGB values.
# Without that slack, the coarse grid of the table would show in gradients.
_SLACK = 0.015
_NEUTRAL = 3.5 / 255  # a pixel whose channels differ by less is a grey
_NO_TABLE = np.empty((0, 3), np.float32)


class Mixing(NamedTuple):
    """A palette as the kernels of dithering see it."""

    entries: np.ndarray  # (4, k): premultiplied RGBA, in sRGB or in linear light
    table: np.ndarray  # from sRGB to the nearest mix; empty if colours stay as they are
    luma: np.ndarray  # the channels' weights
    chroma: np.float32  # how much it counts in matching inks; 0 to match in the working space
    has_greys: bool  # whether grey pixels are to be mixed from neutral entries alone


def mixing_of(mapper: Mapper, is_fitted: bool, linear_light: bool) -> tuple[Mixing, Mapper]:
    """How a mapper's entries mix, and the mapper that matches sums of colour and error to them.

    A palette that `is_fitted` to the image reaches nearly all of it.
    """
    if is_fitted and not linear_light:
        rows = _premultiplied(to_depth(mapper.entries, np.float32))
        return Mixing(rows, _NO_TABLE, np.array(JPEG_LUMA, "f4"), np.float32(0), False), mapper
    mixing, inks = _within_gamut(mapper.entries.tobytes(), mapper.entries.dtype, linear_light)
    return mixing, inks or mapper


def spacing_of(entries: np.ndarray) -> float:
    """The usual gap between neighbouring entries, in their most different channel."""
    unit = to_depth(entries, np.float32)
    some = unit[:: len(unit) // 32 + 1]
    gaps = np.max(
        [abs(channel - few[:, None]) for channel, few in zip(unit.T, some.T, strict=True)], 0
    )
    return float(np.where(gaps > 0, gaps, 1).min(1).mean())


@functools.lru_cache(8)  # the table takes longer to make than a small picture takes to dither
def _within_gamut(data: bytes, dtype: np.dtype, linear_light: bool) -> tuple[Mixing, Mapper | None]:
    entries = np.frombuffer(data, dtype).reshape(-1, 4)
    luma = np.array(LUMA if linear_light else JPEG_LUMA, np.float32)

    def values_of(colors: np.ndarray) -> np.ndarray:
        values = to_depth(colors[:, :3], np.float32)
        return to_linear(values) if linear_light else values

    def locate(colors: np.ndarray) -> np.ndarray:
        values = values_of(colors)
        return np.vstack([3**0.5 * values @ luma, _INK_CHROMA * (values.T - values.mean(1))])

    kinds = opacity(entries)
    solid = kinds == kinds.max()
    are_inks = linear_light or solid.sum() <= MOST_INKS or spacing_of(entries) > _INK_SPACING
    neutral = neutral_entries(entries) if are_inks else None

    unit = np.column_stack([values_of(entries), to_depth(entries[:, 3], np.float32)])
    metric = _metric(luma, _INK_GAMUT_CHROMA if are_inks else _GAMUT_CHROMA)
    nodes, corners = values_of(table_nodes()) @ metric, unit[:, :3] @ metric
    table = project(nodes, corners[solid])
    if neutral is not None:
        table[GREY_NODES] = project(nodes[GREY_NODES], corners[neutral])
    if not are_inks:
        beyond = nodes - table
        table += beyond * (_SLACK / np.linalg.norm(beyond, axis=1, keepdims=True).clip(_SLACK))
    table = table @ np.linalg.inv(metric)

    chroma = _INK_CHROMA * chroma_stretch(entries, locate) if are_inks else 0
    mixing = Mixing(_premultiplied(unit), table, luma, np.float32(chroma), neutral is not None)
    unit[:, :3] = unit[:, :3] @ _metric(luma, chroma)
    return mixing, Mapper(unit, SPACES["rgb"]) if are_inks else None


def _metric(luma: np.ndarray, chroma: float) -> np.ndarray:
    """A matrix that maps RGB to the grey of its luma, plus `chroma` times its offset from grey."""
    return (luma[:, None] + chroma * (np.eye(3) - 1 / 3)).astype(np.float32)


def _premultiplied(unit: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.vstack([unit[:, :3].T * unit[:, 3], unit[:, 3]]))


@inline
def spare_greys(wanted: np.ndarray, carried: np.ndarray, mixing: Mixing) -> None:
    """Give a grey pixel only the luma of the errors that reach it, so that it stays neutral."""
    for at in range(0, wanted.shape[1] if mixing.has_greys else 0, WIDTH):
        red, green, blue = _colors(wanted, at)
        high = lanes.maximum(lanes.maximum(red, green), blue)
        is_grey = high - lanes.minimum(lanes.minimum(red, green), blue) < _NEUTRAL
        errors = _colors(carried, at)
        luma = _luma(errors, mixing)
        for channel in range(3):
            lanes.store(carried[channel], at, lanes.where(is_grey, luma, errors[channel]))


@inline
def add_errors(
    wanted: np.ndarray, carried: np.ndarray, mixing: Mixing, batch: Batch, with_alpha: bool
) -> None:
    """Add the carried errors to the wanted straight colours, and put the sums up for matching.

    `carried` is left holding the sums, times alpha. Clear and opaque pixels stay so.
    """
    for at in range(0, wanted.shape[1], WIDTH):
        alpha = shown = lanes.splat(np.float32(1))
        if with_alpha:
            alpha = lanes.load(wanted[3], at)
            shifted = lanes.minimum(lanes.maximum(alpha + lanes.load(carried[3], at), 1e-3), 0.999)
            shown = lanes.where((alpha > 0) & (alpha < 1), shifted, alpha)
            lanes.store(carried[3], at, shown)
            lanes.store(batch.colors[3], at, shown)
        for channel in range(3):
            total = lanes.load(wanted[channel], at) * alpha + lanes.load(carried[channel], at)
            if with_alpha:
                total = lanes.where(alpha > 0, total, 0)
            lanes.store(carried[channel], at, total)
            straight = total / lanes.maximum(shown, 1e-3)
            # A sum beyond black or white still tells which ink would cancel it.
            lanes.store(batch.colors[channel], at, straight if mixing.chroma else clipped(straight))
        if mixing.chroma:
            sums = _colors(batch.colors, at)
            luma, mean = _luma(sums, mixing), (sums[0] + sums[1] + sums[2]) * (1 / 3)
            for channel in range(3):
                scaled = luma + (sums[channel] - mean) * mixing.chroma
                lanes.store(batch.colors[channel], at, scaled)


@inline
def _colors(rows: np.ndarray, at: int) -> tuple[lanes.Lanes, lanes.Lanes, lanes.Lanes]:
    return lanes.load(rows[0], at), lanes.load(rows[1], at), lanes.load(rows[2], at)


@inline
def _luma(colors: tuple[lanes.Lanes, ...], mixing: Mixing) -> lanes.Lanes:
    return colors[0] * mixing.luma[0] + colors[1] * mixing.luma[1] + colors[2] * mixing.luma[2]
