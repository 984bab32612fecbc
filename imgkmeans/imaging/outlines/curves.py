"""Fitting few straight lines and cubic Bézier curves to a row of points, with its corners kept.

Some of the points are offered as knots: each as a smooth joint, and at a sharp turn as a corner
too. Dynamic programming picks those that cost least, in numbers to write plus squared error, and
they are then nudged to where they fit best. Points are complex numbers, x + iy.

References
----------
M. Plass and M. Stone, "Curve-fitting with piecewise parametric cubics", SIGGRAPH, 1983.

W. Wang, H. Pottmann and Y. Liu, "Fitting B-spline curves to point clouds by curvature-based
squared distance minimization", ACM Transactions on Graphics 25(2), 2006.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.runtime import inline, kernel

MARGIN = 16  # points that a loop repeats before its start and after its end

# Costs, in numbers written.
_LINE, _CUBIC = 2.0, 6.0
_BLUNTNESS = 5.0  # of a corner, times the cosine of its turn: a slight one is more likely a bend
_KINK = 100.0  # per squared radian between a line and the tangent of its smooth joint
_STRAYING = 400.0  # per pixel by which a point is left beyond its limit
_HOPELESS = 12.0  # a knot whose segment costs so much more than the best is not tried again

_FINENESS = 0.06  # pixels of mean error that a tolerance of 1 aims at, where points are exact
_WORTH = 6.0  # so many points that are off by the aim cost one number
_LEAST_TURN = 0.4  # radians, for a corner to be offered
_ROUNDING = 0.9  # pixels from a corner, within which a soft edge rounds it off
_SPARING = 16  # points of a side, from which that reach grows, to double at twice as many
_TIP = 0.5  # pixels by which a corner usually lies beyond its nearest point
_SAMPLES, _LONGEST_STRIDE = 16, 8  # a long segment is fitted to the means of runs of points
_SHORT = 8  # points of a segment, below which noise hides its shape
_ITERATIONS = 2
_NUDGES = 0.2, 0.1, 0.05  # pixels
_LEVEL = 2.0  # a line that rises by less than so many aims becomes horizontal or vertical

Knot = tuple[int, complex, complex]
"""The number of its point, its place, and its unit tangent, which is 0 at a corner."""


class Row(NamedTuple):
    """Points about a pixel apart, and the room that it takes to fit them."""

    equations: NDArray[np.float64]
    # By point:
    points: NDArray[np.complex128]
    limits: NDArray[np.float64]  # how far the curve may pass from each point
    sums: NDArray[np.complex128]  # of the points before each
    lengths: NDArray[np.float64]  # along the row, up to each point
    is_offered: NDArray[np.bool_]
    times: NDArray[np.float64]  # the curve's parameter at each sample
    # By knot:
    numbers: NDArray[np.int64]
    places: NDArray[np.complex128]
    tangents: NDArray[np.complex128]
    fees: NDArray[np.float64]  # for using it
    costs: NDArray[np.float64]  # of the cheapest way there
    previous: NDArray[np.int64]  # the knot before it on that way
    is_straight: NDArray[np.bool_]  # whether that way ends with a line
    is_open: NDArray[np.bool_]  # whether later segments may still start there

    @classmethod
    def empty(cls, points: int) -> "Row":
        """Room for so many points, besides the margins."""
        size = 2 * (points + 2 * MARGIN)
        by_point = complex, float, complex, float, bool, float
        by_knot = int, complex, complex, float, float, int, bool, bool
        return cls(np.empty((5, 5)), *(np.empty(size, kind) for kind in by_point + by_knot))


@inline
def dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


@inline
def norm(a: complex) -> float:
    return math.sqrt(dot(a, a))


@inline
def unit(a: complex) -> complex:
    return a * (1 / (norm(a) + 1e-12))


@inline
def _within(a: complex, reach: float) -> complex:
    return a * (reach / max(norm(a), reach))


@inline
def line_through(a: complex, b: complex) -> tuple[float, complex, complex]:
    """A line's terms in the normal equations of `meeting_point`. Those of several lines add up."""
    normal = 1j * unit(b - a)
    return dot(normal, normal) / 2, normal * normal * 0.5, normal * dot(normal, a)


@inline
def meeting_point(count: float, squares: complex, offsets: complex, reach: float) -> complex:
    """The point nearest to some lines, within reach of 0."""
    count += 1e-3  # parallel lines meet beside 0
    point = count * offsets - squares * offsets.conjugate()
    return _within(point * (1 / (count**2 - dot(squares, squares))), reach)


@kernel
def fit_curves(
    row: Row, count: int, is_loop: bool, spread: float, tolerance: float, out: NDArray
) -> int:
    """Fit ``row.points[MARGIN : MARGIN + count]``, which noise has moved by about `spread`.

    A loop's last point repeats its first. Other rows keep their ends. `out` gets the start, then
    two control points and an end for each segment; a line's control points are its ends. Returns
    how many points that makes.
    """
    aim = tolerance * math.sqrt(_FINENESS**2 + spread**2)
    weight, last = 1 / (_WORTH * aim**2), MARGIN + count - 1
    if is_loop:
        _start_at_sharpest(row, count - 1)
    first, end = (0, last + MARGIN) if is_loop else (MARGIN, last)
    row.sums[first], row.lengths[first] = 0, 0
    for at in range(first, end + 1):
        row.sums[at + 1] = row.sums[at] + row.points[at]
        row.lengths[at + 1] = row.lengths[at] + norm(row.points[min(at + 1, end)] - row.points[at])
    knots = _offer_knots(row, last, first, end, spread)
    # A loop that starts at a sharp turn has two first knots and two last ones, which must match.
    start, twins = 0, int(row.numbers[1] == MARGIN)
    if twins:
        smooth = _choose_knots(row, 0, knots - 2, weight)
        start = int(_choose_knots(row, 1, knots - 1, weight) < smooth)
    if not start:
        _choose_knots(row, 0, knots - 1 - twins, weight)
    knots = _keep_chosen(row, start, knots - 1 - twins + start)
    if spread < 2 * _FINENESS or count > _SHORT * knots:  # or it would only fit the noise
        _nudge_knots(row, knots, is_loop, weight)
    _level_lines(row, knots, is_loop, _LEVEL * aim)
    out[0] = row.places[0]
    for knot in range(1, knots):
        a, b = _knot(row, knot - 1), _knot(row, knot)
        _, leaving, arriving = _fit_segment(row, a, b, row.is_straight[knot], weight)
        out[3 * knot - 2], out[3 * knot - 1], out[3 * knot] = leaving, arriving, b[1]
    return 3 * knots - 2


@inline
def _knot(row: Row, knot: int) -> Knot:
    return row.numbers[knot], row.places[knot], row.tangents[knot]


@inline
def _put_knot(row: Row, knot: int, values: Knot) -> int:
    row.numbers[knot], row.places[knot], row.tangents[knot] = values
    return knot + 1


@inline
def _mean(row: Row, first: int, end: int) -> complex:
    return (row.sums[end] - row.sums[first]) * (1 / (end - first))


@kernel
def _start_at_sharpest(row: Row, count: int) -> None:
    """Turn a loop so that it starts where a knot is likeliest, and fill its margins."""
    points, sharpest, most = row.points[MARGIN:], 0, -1.0
    for at in range(count):
        row.places[at], row.costs[at] = points[at], row.limits[MARGIN + at]
        ahead, behind = points[(at + 4) % count] - points[at], points[at] - points[(at - 4) % count]
        turn = norm(unit(ahead) - unit(behind))
        if turn > most:
            sharpest, most = at, turn
    for at in range(count + 2 * MARGIN + 1):
        source = (at - MARGIN + sharpest) % count
        row.points[at], row.limits[at] = row.places[source], row.costs[source]


@kernel
def _offer_knots(row: Row, last: int, first: int, end: int, spread: float) -> int:
    """Make knots of the points that Douglas-Peucker keeps; `first` to `end` may be read."""
    at, before, knots = MARGIN, MARGIN, 0
    row.is_offered[MARGIN:last], row.is_offered[last] = False, True
    side = 3 + int(10 * spread)  # points that it takes to see a direction through the noise
    while True:
        after = _next_offered(row, at, 0.1 + 2.2 * spread) if at < last else last
        room, row.fees[knots] = min(at - first, end - at, MARGIN - 1), 0
        width = min(max(min(at - before, after - at), side - 1), room)
        knots = _put_knot(
            row, knots, _joint(row, at, width) if room > 1 else (at, row.points[at], 0j)
        )
        if room > 1:
            tip, cosine = _corner(row, at, side, room, spread)
            if cosine < math.cos(_LEAST_TURN):
                row.fees[knots] = _BLUNTNESS * max(cosine, 0.0)
                knots = _put_knot(row, knots, (at, tip, 0j))
        if at == last:
            return knots
        before, at = at, after


@inline
def _joint(row: Row, at: int, width: int) -> Knot:
    """A smooth knot, from so many points on either side."""
    # The means of two windows lie inside a bend, by the squares of their widths.
    half = width // 2
    inner, outer = _mean(row, at - half, at + half + 1), _mean(row, at - width, at + width + 1)
    ratio = half * (half + 1) / (width * (width + 1))
    tangent = unit(_mean(row, at + 1, at + width + 1) - _mean(row, at - width, at))
    shift = inner + (inner - outer) * (ratio / (1 - ratio)) - row.points[at]
    return at, row.points[at] + _within(shift, row.limits[at]), tangent


@inline
def _corner(row: Row, at: int, side: int, room: int, spread: float) -> tuple[complex, float]:
    """Where the lines on either side of a point meet, and the cosine of their turn."""
    points, here = row.points, row.points[at]
    for gap in range(1 + (room >= side + 1), 0, -1):  # a soft tip moves the points beside it too
        far = min(side * gap, room)
        middle = (gap + far) // 2
        a, b, c, d = points[at - far], points[at - gap], points[at + gap], points[at + far]
        bend = max(_from_line(points[at - middle], a, b), _from_line(points[at + middle], c, d))
        is_hairpin = dot(unit(b - a), unit(d - c)) < -math.cos(_LEAST_TURN)
        if bend < (0.1 + 2.5 * spread) ** 2 and not is_hairpin:
            break
    else:  # another corner is near, as at the end of a stroke
        least = math.inf
        for left, right in (at - 1, at + 1), (at - 1, at), (at, at + 1):
            turn = dot(
                unit(points[left] - points[left - 1]), unit(points[right + 1] - points[right])
            )
            if abs(turn) < least:
                least, a, b = abs(turn), points[left - 1], points[left]
                c, d = points[right], points[right + 1]
    one, other = line_through(a - here, b - here), line_through(c - here, d - here)
    tip = meeting_point(one[0] + other[0], one[1] + other[1], one[2] + other[2], 2 * row.limits[at])
    return here + tip, dot(unit(b - a), unit(d - c))


@inline
def _next_offered(row: Row, start: int, deviation: float) -> int:
    end = start + 1
    while not row.is_offered[end]:
        end += 1
    while True:
        farthest, most = end, 1.0
        for at in range(start + 1, end):
            squared = _from_line(row.points[at], row.points[start], row.points[end])
            squared /= min(deviation, 1.1 * row.limits[at]) ** 2
            # Among equals the middle one wins, or a long staircase would take quadratic time.
            if squared > most + (1e-9 if 2 * at > start + end else -1e-9):
                farthest, most = at, squared
        if farthest == end:
            return end
        end, row.is_offered[farthest] = farthest, True


@inline
def _from_line(point: complex, start: complex, end: complex) -> float:
    """The squared distance from a straight segment."""
    chord, offset = end - start, point - start
    offset -= chord * min(max(dot(offset, chord) / (dot(chord, chord) + 1e-12), 0.0), 1.0)
    return dot(offset, offset)


@kernel
def _choose_knots(row: Row, start: int, end: int, weight: float) -> float:
    """Find the cheapest way from one knot to another, and return its cost."""
    shortest = min(2 + _SHORT / math.sqrt(weight), _SHORT)  # points of a cubic worth trying
    row.costs[start], row.is_open[start], oldest = 0, True, start
    for knot in range(start + 1, end + 1):
        b, best = _knot(row, knot), math.inf
        for other in range(oldest, knot):
            if not row.is_open[other] or row.numbers[other] == b[0]:
                continue
            least = math.inf
            for is_straight in True, False:
                cost = row.costs[other] + (_LINE if is_straight else _CUBIC)
                if cost < best and (is_straight or b[0] - row.numbers[other] >= shortest):
                    cost += _fit_segment(row, _knot(row, other), b, is_straight, weight)[0]
                    if cost < best:
                        best, row.previous[knot], row.is_straight[knot] = cost, other, is_straight
                least = min(least, cost)
            row.times[-1 - other] = least
        row.costs[knot], row.is_open[knot] = best + row.fees[knot], best < math.inf
        # A corner's twin comes just before it, and may fail where the corner does not.
        if row.numbers[min(knot + 1, end)] != b[0]:
            for other in range(oldest, knot - 1):
                row.is_open[other] &= row.times[-1 - other] < best + _HOPELESS
            while not row.is_open[oldest]:
                oldest += 1
    return row.costs[end]


@inline
def _keep_chosen(row: Row, start: int, knot: int) -> int:
    """Move the knots of the cheapest way to the front, and return their count."""
    row.is_open[: knot + 1], end, count = False, knot, 0
    while knot != start:
        row.is_open[knot], knot = True, row.previous[knot]
    for knot in range(start, end + 1):
        if row.is_open[knot] or knot == start:
            row.is_straight[count] = row.is_straight[knot]
            count = _put_knot(row, count, _knot(row, knot))
    return count


@kernel
def _nudge_knots(row: Row, knots: int, is_loop: bool, weight: float) -> None:
    """Move and turn each knot by ever smaller steps, wherever its two segments then fit better."""
    for step in _NUDGES:
        for knot in range(1, knots - 1 + is_loop):
            twin = knot % (knots - 1)  # a loop's last knot is also its first
            before, after, best = _knot(row, knot - 1), _knot(row, twin + 1), math.inf
            for move in 0j, 1j, -1j, 1 + 0j, -1 + 0j:
                number, place, tangent = _knot(row, knot)
                if tangent == 0:
                    place += step * move
                else:
                    place += step * move.imag * 1j * tangent
                    tangent = unit(tangent * complex(1, step * move.real / 3))
                if row.is_straight[knot] != row.is_straight[twin + 1] and tangent != 0:
                    tangent = unit(place - before[1] if row.is_straight[knot] else after[1] - place)
                ending, starting = (number, place, tangent), (row.numbers[twin], place, tangent)
                cost = _fit_segment(row, before, ending, row.is_straight[knot], weight)[0]
                cost += _fit_segment(row, starting, after, row.is_straight[twin + 1], weight)[0]
                if cost < best - 0.01:
                    best = cost
                    _put_knot(row, knot, ending)
                    _put_knot(row, twin, starting)
        for knot in range(1, knots):  # with its ends in place, a curve may turn out to be a line
            a, b = _knot(row, knot - 1), _knot(row, knot)
            if not row.is_straight[knot]:
                line, cubic = (
                    _fit_segment(row, a, b, True, weight),
                    _fit_segment(row, a, b, False, weight),
                )
                row.is_straight[knot] = line[0] + _LINE < cubic[0] + _CUBIC


@inline
def _level_lines(row: Row, knots: int, is_loop: bool, most: float) -> None:
    """Make lines horizontal or vertical that nearly are."""
    for knot in range(2 - is_loop, knots - 1 + is_loop):
        chord = row.places[knot] - row.places[knot - 1]
        rise = complex(0, chord.imag) if abs(chord.imag) < abs(chord.real) else chord.real + 0j
        if row.is_straight[knot] and norm(rise) < min(most, norm(chord) / 16):
            row.places[knot - 1] += rise * 0.5
            row.places[knot] -= rise * 0.5
            if knot == 1:
                row.places[knots - 1] = row.places[0]
            elif knot == knots - 1:
                row.places[0] = row.places[knot]


@kernel
def _fit_segment(
    row: Row, a: Knot, b: Knot, is_straight: bool, weight: float
) -> tuple[float, complex, complex]:
    """The cost of the error of a line or of the best cubic, and its control points."""
    first, end, start, stop = a[0] + 1, b[0], a[1], b[1]
    # The points at a corner say little of where its sides run, and a long side can spare more.
    spare = min(max((end - first) / _SPARING - 1, 0.0), 1.0)
    while first < end and _is_rounded(row, a, first, spare):
        first += 1
    while first < end and _is_rounded(row, b, end - 1, spare):
        end -= 1
    stride = min(1 + (end - first) // _SAMPLES, _LONGEST_STRIDE)
    leaving, arriving, cost = start, stop, 0.0
    for number, place, tangent in a, b:  # each of a knot's two segments answers for half
        offset = row.points[number] - place
        miss = (
            dot(offset, 1j * tangent) if tangent != 0 else max(norm(offset) - _TIP - spare, 0.0) / 2
        )
        cost += weight * miss**2 / 2
        cost += _STRAYING * max(norm(offset) - row.limits[number] * (1 + (tangent == 0)), 0.0)
    if is_straight:
        for tangent in a[2], b[2]:
            cost += _KINK * norm(tangent) * norm(tangent - unit(stop - start)) ** 2
    else:
        leaving, arriving = _fit_cubic(row, a, b, first, end, stride)
    for at in range(first, end, stride):
        count = min(stride, end - at)
        point = _mean(row, at, at + count)
        if is_straight:
            squared = _from_line(point, start, stop)
        else:
            offset = _project(point, row.times[at], start, leaving, arriving, stop)[1]
            squared = dot(offset, offset)
        cost += weight * count * squared
        if squared > row.limits[at] ** 2:
            cost += _STRAYING * (math.sqrt(squared) - row.limits[at])
    return cost, leaving, arriving


@inline
def _is_rounded(row: Row, knot: Knot, at: int, spare: float) -> bool:
    reach = min(_ROUNDING, row.limits[at]) * (1 + spare)
    return knot[2] == 0 and norm(row.points[at] - knot[1]) < reach


@inline
def _fit_cubic(
    row: Row, a: Knot, b: Knot, first: int, end: int, stride: int
) -> tuple[complex, complex]:
    """The control points, by Gauss-Newton steps on the points' distances along the normals."""
    start, stop, inward = a[1], b[1], 1 + (b[0] - a[0]) // 5
    length = row.lengths[b[0]] - row.lengths[a[0]] + 1e-9
    ahead = a[2] if a[2] != 0 else unit(row.points[a[0] + inward] - start)
    behind = -b[2] if b[2] != 0 else unit(row.points[b[0] - inward] - stop)
    # Each handle in the frame of its direction. Only a corner's may turn away from that.
    one = other = complex(length / 3)
    equations, terms = row.equations, row.equations[4]
    for iteration in range(_ITERATIONS):
        equations[:] = 0
        leaving, arriving = start + one * ahead, stop + other * behind
        for at in range(first, end, stride):
            count = min(stride, end - at)
            if iteration == 0:
                middle = (row.lengths[at] + row.lengths[at + count - 1]) / 2
                row.times[at] = (middle - row.lengths[a[0]]) / length
            point = _mean(row, at, at + count)
            time, offset, velocity = _project(point, row.times[at], start, leaving, arriving, stop)
            normal, row.times[at] = 1j * unit(velocity), time
            early = normal * ahead.conjugate() * (3 * time * (1 - time) ** 2)
            late = normal * behind.conjugate() * (3 * time**2 * (1 - time))
            terms[0], terms[1] = early.real, early.imag * (a[2] == 0)
            terms[2], terms[3] = late.real, late.imag * (b[2] == 0)
            terms[4] = dot(normal, offset)
            for i in range(4):
                for j in range(5):
                    equations[i, j] += terms[i] * terms[j]
        _solve(equations, 0.004)
        one += complex(equations[0, 4], equations[1, 4])
        other += complex(equations[2, 4], equations[3, 4])
        one = _within(complex(max(one.real, length / 16), one.imag), 0.7 * length)
        other = _within(complex(max(other.real, length / 16), other.imag), 0.7 * length)
    return start + one * ahead, stop + other * behind


@inline
def _project(
    point: complex, time: float, start: complex, leaving: complex, arriving: complex, stop: complex
) -> tuple[float, complex, complex]:
    """A step toward a cubic's nearest point: its parameter, the offset from it, the velocity."""
    linear, square = (leaving - start) * 3.0, (start - leaving * 2.0 + arriving) * 3.0
    cube = stop - start - linear - square
    offset = point - start - ((cube * time + square) * time + linear) * time
    velocity = (cube * (3 * time) + square * 2.0) * time + linear
    time = min(max(time + dot(offset, velocity) / (dot(velocity, velocity) + 1e-9), 0.0), 1.0)
    return time, point - start - ((cube * time + square) * time + linear) * time, velocity


@inline
def _solve(equations: NDArray, damping: float) -> None:
    """Gauss-Jordan elimination of four normal equations, whose last column gets the solution."""
    for i in range(4):
        scale = 1 / (equations[i, i] + damping)
        for j in range(i + 1, 5):
            equations[i, j] *= scale
            for k in range(4):
                if k != i:
                    equations[k, j] -= equations[k, i] * equations[i, j]
