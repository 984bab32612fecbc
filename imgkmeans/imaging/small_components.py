"""Merging small connected components into the neighbours that they are most like."""

from typing import NamedTuple

import numpy as np

from imgkmeans.imaging.components import Components, find_components, find_root, number_sets, run_at
from imgkmeans.runtime import inline, kernel

_BLOCK_TURNS = 1 << 18


class _Forest(NamedTuple):
    """Components as they merge: a union-find forest, and each root's size and chain of runs."""

    parents: np.ndarray
    sizes: np.ndarray
    first_runs: np.ndarray
    last_runs: np.ndarray
    next_runs: np.ndarray


class Merged(NamedTuple):
    """What became of each component, the background included."""

    hosts: np.ndarray  # the component that it is now part of
    numbers: np.ndarray  # the same, numbered without gaps
    left: int  # how many components remain


def merge_small_components(
    components: Components, colors: np.ndarray, *, min_size: int | None = None, keep: int = 0
) -> Merged:
    """Merge components, the smallest first, each into the neighbour that is closest in colour.

    It ends when no component that has a neighbour is under `min_size`, or only `keep` are left.
    `colors` has a float32 row for each value of the map.
    """
    count, pixels = len(components.sizes), int(components.starts[-1])
    parents, first_runs, last_runs = np.empty((3, count), np.int32)
    next_runs = np.empty(len(components.owners), np.int32)
    forest = _Forest(parents, components.sizes.copy(), first_runs, last_runs, next_runs)
    volume = components._replace(shape=(1, *components.shape)[-3:])
    largest = pixels if min_size is None else min(min_size - 1, pixels)
    surplus, turns = count - 1 - keep, count * max(1, largest.bit_length())
    for first in range(0, turns, _BLOCK_TURNS):
        span = first, min(first + _BLOCK_TURNS, turns)
        surplus = _merge_small(volume, colors, forest, *span, largest, surplus)
    numbers = np.empty(count, np.int32)
    return Merged(parents, numbers, number_sets(parents, numbers) - 1)


def without_specks(
    labels: np.ndarray, colors: np.ndarray, min_size: int, most_strength: float = np.inf
) -> np.ndarray:
    """A map whose small components are merged. Here 0 is a label too, and has a row of `colors`.

    A component stays if it stands out: if its difference in colour from the neighbour that would
    absorb it, times the root of its size, is over `most_strength`.
    """
    labels = np.add(labels, 1, dtype=np.int32)
    components, rows = find_components(labels), np.vstack([colors[:1], colors])
    rows, own = np.ascontiguousarray(rows, np.float32), components.values
    hosts = own[merge_small_components(components, rows, min_size=min_size).hosts]
    strengths = np.linalg.norm(rows[own] - rows[hosts], axis=1) * np.sqrt(components.sizes)
    return components.paint(np.where(strengths > most_strength, own, hosts) - 1, labels)


@kernel
def _merge_small(
    components: Components,
    colors: np.ndarray,
    forest: _Forest,
    first_turn: int,
    last_turn: int,
    largest: int,
    surplus: int,
) -> int:
    """Merge up to `surplus` components, and return how many more may be merged.

    A round gives every component one turn, and the size that counts as small doubles each round.
    The work is done some turns at a time, so that Ctrl-C is answered.
    """
    if first_turn == 0:
        _chain_runs(components.owners, forest)
    count = len(forest.parents)
    doublings, component = first_turn // count, first_turn % count
    for _ in range(first_turn, last_turn):
        if surplus <= 0:
            break
        small, limit = component, min((2 << doublings) - 1, largest)
        while surplus and small and forest.parents[small] == small and forest.sizes[small] <= limit:
            host = _closest_neighbor(components, colors, forest, small)
            if host == 0:
                break
            forest.parents[small] = host
            forest.sizes[host] += forest.sizes[small]
            forest.next_runs[forest.last_runs[host]] = forest.first_runs[small]
            forest.last_runs[host] = forest.last_runs[small]
            small, surplus = host, surplus - 1
        component += 1
        if component == count:
            doublings, component = doublings + 1, 0
    return surplus


@inline
def _chain_runs(owners: np.ndarray, forest: _Forest) -> None:
    for component in range(len(forest.parents)):
        forest.parents[component], forest.first_runs[component] = component, -1
    for run in range(len(owners)):
        owner = np.uint32(owners[run])
        if forest.first_runs[owner] < 0:
            forest.last_runs[owner] = run
        forest.next_runs[run] = forest.first_runs[owner]
        forest.first_runs[owner] = run


@inline
def _closest_neighbor(
    components: Components, colors: np.ndarray, forest: _Forest, small: int
) -> int:
    depth, height, width = components.shape
    own, closest, least = colors[components.values[small]], 0, np.inf
    run = forest.first_runs[small]
    while run >= 0:
        start, end = components.starts[run], components.starts[run + 1]
        row = start // width
        x, y, z = start - row * width, row % height, row // height
        stretches = (  # the run's neighbours on six sides; empty beyond the image
            (start - 1, start - (x == 0)),
            (end, end + (end < (row + 1) * width)),
            (start - width, (end - width) * (y > 0)),
            (start + width, (end + width) * (y < height - 1)),
            (start - height * width, (end - height * width) * (z > 0)),
            (start + height * width, (end + height * width) * (z < depth - 1)),
        )
        for begin, stop in stretches:
            if not 0 <= begin < stop:
                continue
            for touching in range(
                run_at(components.run_bits, begin), run_at(components.run_bits, stop - 1) + 1
            ):
                other = find_root(forest.parents, components.owners[touching])
                if other != 0 and other != small and other != closest:
                    color, distance = colors[components.values[other]], 0.0
                    for channel in range(len(own)):
                        distance += (own[channel] - color[channel]) ** 2
                    if distance < least:
                        closest, least = other, distance
        run = forest.next_runs[run]
    return closest
