"""Fitting a few straight lines and cubic Bézier curves to a chain of points, keeping its corners.

The points that Douglas-Peucker keeps are the candidates for knots, where two segments meet. Each is
a candidate for a smooth joint and, at a sharp turn, for a corner too. Dynamic programming picks the
knots whose segments cost least, counting the numbers to be written plus the squared error. The
knots are then nudged to where they fit best. Points are complex numbers, x + iy.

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

from imgkmeans.imaging.outlines.geometry import dot, from_segment, norm, unit, within
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH, Lanes

MARGIN = 16  # points that a loop repeats before its start and after its end

# Costs, in numbers written to the file.
_LINE, _CUBIC = 2.0, 6.0
_BLUNT_CORNER = 5.0  # times the cosine of its turn, since a slight corner is more likely a bend
_KINK = 100.0  # per squared radian between a line and the tangent of its smooth joint
_STRAYING = 400.0  # per pixel by which a point is further from the curve than its limit
_HOPELESS = 12.0  # a start from which the path costs this much more than the best is dropped

# Lengths, in pixels.
_EXACT_ERROR = 0.06  # the mean error that a tolerance of 1 aims at, if the points have no noise
_ROUNDING = 0.9  # a soft edge rounds a corner off within this distance, so those points are ignored
_TIP = 0.5  # how far a corner usually lies beyond its nearest point
_NUDGES = 0.2, 0.1  # the steps by which a chosen knot may be moved, one after the other

# Counts of points.
_POINTS_PER_NUMBER = 6.0  # so many points, each with the error aimed at, cost as much as one number
_LONG_SIDE = 16  # from this length to twice that, the distance `_ROUNDING` grows to double
_LONGEST_RUN = 8  # a long segment is fitted to the means of runs of up to so many points
_SHORT = 8  # in a shorter segment, noise hides the shape

_LEAST_TURN = 0.4  # radians, for a point to be a candidate for a corner
_LEVEL = 2.0  # a line that rises by less than this many times the error aimed at is made level
_ITERATIONS = 2  # of Gauss-Newton for each cubic
_X, _Y, _TIME, _COUNT, _LIMIT = range(5)  # the rows of `Chain.samples`

Knot = tuple[int, complex, complex]
"""The number of its point, its place, and its unit tangent, which is 0 at a corner."""


class Chain(NamedTuple):
    """Points about a pixel apart, and the scratch space for fitting curves to them."""

    # For the segment that is being fitted:
    equations: NDArray[np.float64]
    samples: NDArray[np.float64]  # runs of points: their place, curve parameter, count and limit
    # By point:
    points: NDArray[np.complex128]
    limits: NDArray[np.float64]  # how far the curve may pass from each point
    sums: NDArray[np.complex128]  # of the points before each
    lengths: NDArray[np.float64]  # along the chain, up to each point
    is_candidate: NDArray[np.bool_]
    # By knot:
    numbers: NDArray[np.int64]
    places: NDArray[np.complex128]
    tangents: NDArray[np.complex128]
    penalties: NDArray[np.float64]  # the cost of the knot itself
    costs: NDArray[np.float64]  # of the cheapest path to it
    onward: NDArray[np.float64]  # of the path on from it to the knot that is being reached
    previous: NDArray[np.int64]  # the knot before it on the cheapest path
    is_straight: NDArray[np.bool_]  # whether that path ends with a line
    is_open: NDArray[np.bool_]  # whether later segments may still start there

    @classmethod
    def empty(cls, points: int) -> "Chain":
        """Room for so many points, besides the margins."""
        size = 2 * (points + 2 * MARGIN)
        by_point = complex, float, complex, float, bool
        by_knot = int, complex, complex, float, float, float, int, bool, bool
        arrays = (np.empty(size, kind) for kind in by_point + by_knot)
        return cls(np.empty((5, 5)), np.zeros((5, lanes.padded(size))), *arrays)


@inline
def line_through(a: complex, b: complex) -> tuple[float, complex, complex]:
    """A line's terms in the normal equations of `meeting_point`. Those of several lines add up."""
    normal = 1j * unit(b - a)
    return dot(normal, normal) / 2, normal * normal * 0.5, normal * dot(normal, a)


@inline
def meeting_point(count: float, squares: complex, offsets: complex, reach: float) -> complex:
    """The point nearest to some lines, by least squares, but no further than `reach` from 0."""
    count += 1e-3  # so that parallel lines, too, have one such point: the one nearest to 0
    point = count * offsets - squares * offsets.conjugate()
    return within(point * (1 / (count**2 - dot(squares, squares))), reach)


@kernel
def fit_curves(
    chain: Chain, count: int, is_loop: bool, spread: float, tolerance: float, out: NDArray
) -> int:
    """Fit ``chain.points[MARGIN : MARGIN + count]``, which noise has moved by about `spread`.

    A loop's last point repeats its first. Other chains keep their ends. `out` gets the start, then
    two control points and an end for each segment; a line's control points are its ends. Returns
    how many points that makes.
    """
    aim = tolerance * math.sqrt(_EXACT_ERROR**2 + spread**2)
    weight, last = 1 / (_POINTS_PER_NUMBER * aim**2), MARGIN + count - 1
    if is_loop:
        _start_at_sharpest(chain, count - 1)
    first, end = (0, last + MARGIN) if is_loop else (MARGIN, last)
    chain.sums[first], chain.lengths[first] = 0, 0
    for at in range(first, end + 1):
        chain.sums[at + 1] = chain.sums[at] + chain.points[at]
        chain.lengths[at + 1] = chain.lengths[at] + norm(
            chain.points[min(at + 1, end)] - chain.points[at]
        )
    knots = _list_candidates(chain, last, first, end, spread)
    # If a loop starts at a sharp turn, try it as a smooth joint at both ends, and as a corner.
    start, twins = 0, int(chain.numbers[1] == MARGIN)
    if twins:
        smooth = _choose_knots(chain, 0, knots - 2, weight)
        start = int(_choose_knots(chain, 1, knots - 1, weight) < smooth)
    if not start:
        _choose_knots(chain, 0, knots - 1 - twins, weight)
    knots = _keep_chosen(chain, start, knots - 1 - twins + start)
    if spread < 2 * _EXACT_ERROR or count > _SHORT * knots:  # otherwise it would only fit the noise
        for step in _NUDGES:
            _nudge_knots(chain, knots, is_loop, step, weight)
    _level_lines(chain, knots, is_loop, _LEVEL * aim)
    out[0] = chain.places[0]
    for knot in range(1, knots):
        a, b = _knot(chain, knot - 1), _knot(chain, knot)
        _, leaving, arriving = _fit_segment(chain, a, b, chain.is_straight[knot], weight)
        out[3 * knot - 2], out[3 * knot - 1], out[3 * knot] = leaving, arriving, b[1]
    return 3 * knots - 2


@inline
def _knot(chain: Chain, knot: int) -> Knot:
    return chain.numbers[knot], chain.places[knot], chain.tangents[knot]


@inline
def _put_knot(chain: Chain, knot: int, values: Knot) -> int:
    chain.numbers[knot], chain.places[knot], chain.tangents[knot] = values
    return knot + 1


@inline
def _mean(chain: Chain, first: int, end: int) -> complex:
    return (chain.sums[end] - chain.sums[first]) * (1 / (end - first))


@kernel
def _start_at_sharpest(chain: Chain, count: int) -> None:
    """Rotate a loop to start at its sharpest turn, which needs a knot anyway; fill its margins."""
    points, sharpest, most = chain.points[MARGIN:], 0, -1.0
    for at in range(count):
        chain.places[at], chain.costs[at] = points[at], chain.limits[MARGIN + at]
        ahead, behind = points[(at + 4) % count] - points[at], points[at] - points[(at - 4) % count]
        turn = norm(unit(ahead) - unit(behind))
        if turn > most:
            sharpest, most = at, turn
    for at in range(count + 2 * MARGIN + 1):
        source = (at - MARGIN + sharpest) % count
        chain.points[at], chain.limits[at] = chain.places[source], chain.costs[source]


@kernel
def _list_candidates(chain: Chain, last: int, first: int, end: int, spread: float) -> int:
    """List the candidates for knots, and count them. Points `first` to `end` may be read."""
    at, before, knots = MARGIN, MARGIN, 0
    chain.is_candidate[MARGIN:last], chain.is_candidate[last] = False, True
    side = 3 + int(10 * spread)  # points that it takes to see a direction through the noise
    while True:
        after = _next_candidate(chain, at, 0.1 + 3.2 * spread) if at < last else last
        room, chain.penalties[knots] = min(at - first, end - at, MARGIN - 1), 0
        width = min(max(min(at - before, after - at), side - 1), room)
        joint = _joint(chain, at, width) if room > 1 else (at, chain.points[at], 0j)
        knots = _put_knot(chain, knots, joint)
        if room > 1:
            tip, cosine = _corner(chain, at, side, room, spread)
            if cosine < math.cos(_LEAST_TURN):
                chain.penalties[knots] = _BLUNT_CORNER * max(cosine, 0.0)
                knots = _put_knot(chain, knots, (at, tip, 0j))
        if at == last:
            return knots
        before, at = at, after


@inline
def _joint(chain: Chain, at: int, width: int) -> Knot:
    """A smooth knot, from so many points on either side."""
    # In a bend, a window's mean lies inside the curve by an amount that grows with the square of
    # its width. Two windows show that amount, so it can be taken out.
    half = width // 2
    inner, outer = _mean(chain, at - half, at + half + 1), _mean(chain, at - width, at + width + 1)
    ratio = half * (half + 1) / (width * (width + 1))
    tangent = unit(_mean(chain, at + 1, at + width + 1) - _mean(chain, at - width, at))
    shift = inner + (inner - outer) * (ratio / (1 - ratio)) - chain.points[at]
    return at, chain.points[at] + within(shift, chain.limits[at]), tangent


@inline
def _corner(chain: Chain, at: int, side: int, room: int, spread: float) -> tuple[complex, float]:
    """Where the lines on either side of a point meet, and the cosine of their turn."""
    points, here = chain.points, chain.points[at]
    for gap in range(1 + (room >= side + 1), 0, -1):  # a soft tip moves the points beside it too
        far = min(side * gap, room)
        middle = (gap + far) // 2
        a, b, c, d = points[at - far], points[at - gap], points[at + gap], points[at + far]
        bend = max(from_segment(points[at - middle], a, b), from_segment(points[at + middle], c, d))
        is_hairpin = dot(unit(b - a), unit(d - c)) < -math.cos(_LEAST_TURN)
        if bend < (0.1 + 2.5 * spread) ** 2 and not is_hairpin:
            break
    else:  # another corner is near, as at the end of a stroke
        least = math.inf
        for left, right in (at - 1, at + 1), (at - 1, at), (at, at + 1):
            arriving, leaving = points[left] - points[left - 1], points[right + 1] - points[right]
            turn = dot(unit(arriving), unit(leaving))
            if abs(turn) < least:
                least, a, b = abs(turn), points[left - 1], points[left]
                c, d = points[right], points[right + 1]
    one, other = line_through(a - here, b - here), line_through(c - here, d - here)
    tip = meeting_point(
        one[0] + other[0], one[1] + other[1], one[2] + other[2], 2 * chain.limits[at]
    )
    return here + tip, dot(unit(b - a), unit(d - c))


@inline
def _next_candidate(chain: Chain, start: int, deviation: float) -> int:
    """The next point that Douglas-Peucker keeps, where each may deviate only by its own limit."""
    end = start + 1
    while not chain.is_candidate[end]:
        end += 1
    while True:
        farthest, most = end, 1.0
        for at in range(start + 1, end):
            squared = from_segment(chain.points[at], chain.points[start], chain.points[end])
            squared /= min(deviation, 1.1 * chain.limits[at]) ** 2
            # Among equals the middle one wins, or a long staircase would take quadratic time.
            if squared > most + (1e-9 if 2 * at > start + end else -1e-9):
                farthest, most = at, squared
        if farthest == end:
            return end
        end, chain.is_candidate[farthest] = farthest, True


@kernel
def _choose_knots(chain: Chain, start: int, end: int, weight: float) -> float:
    """Find the cheapest path from one knot to another, and return its cost."""
    shortest = min(2 + _SHORT / math.sqrt(weight), _SHORT)  # points of a cubic worth trying
    chain.costs[start], chain.is_open[start], oldest = 0, True, start
    for knot in range(start + 1, end + 1):
        b, best = _knot(chain, knot), math.inf
        for other in range(oldest, knot):
            if not chain.is_open[other] or chain.numbers[other] == b[0]:
                continue
            least = math.inf
            for is_straight in True, False:
                cost = chain.costs[other] + (_LINE if is_straight else _CUBIC)
                if cost < best and (is_straight or b[0] - chain.numbers[other] >= shortest):
                    cost += _fit_segment(chain, _knot(chain, other), b, is_straight, weight)[0]
                    if cost < best:
                        best, chain.previous[knot], chain.is_straight[knot] = (
                            cost,
                            other,
                            is_straight,
                        )
                least = min(least, cost)
            chain.onward[other] = least
        chain.costs[knot], chain.is_open[knot] = best + chain.penalties[knot], best < math.inf
        # A smooth joint may fail where the corner at the same point does not, so wait for that.
        if chain.numbers[min(knot + 1, end)] != b[0]:
            for other in range(oldest, knot - 1):
                chain.is_open[other] &= chain.onward[other] < best + _HOPELESS
            while not chain.is_open[oldest]:
                oldest += 1
    return chain.costs[end]


@inline
def _keep_chosen(chain: Chain, start: int, knot: int) -> int:
    """Move the knots of the cheapest path to the front, and return their count."""
    chain.is_open[: knot + 1], end, count = False, knot, 0
    while knot != start:
        chain.is_open[knot], knot = True, chain.previous[knot]
    for knot in range(start, end + 1):
        if chain.is_open[knot] or knot == start:
            chain.is_straight[count] = chain.is_straight[knot]
            count = _put_knot(chain, count, _knot(chain, knot))
    return count


@kernel
def _nudge_knots(chain: Chain, knots: int, is_loop: bool, step: float, weight: float) -> None:
    """Move or turn each knot by a step, wherever its two segments then fit better."""
    for knot in range(1, knots - 1 + is_loop):
        twin = knot % (knots - 1)  # a loop's last knot is also its first
        before, after, best = _knot(chain, knot - 1), _knot(chain, twin + 1), math.inf
        ends_line, starts_line = chain.is_straight[knot], chain.is_straight[twin + 1]
        for move in 0j, 1j, -1j, 1 + 0j, -1 + 0j:
            number, place, tangent = _knot(chain, knot)
            if tangent == 0:
                place += step * move
            else:
                place += step * move.imag * 1j * tangent
                tangent = unit(tangent * complex(1, step * move.real / 3))
            if ends_line != starts_line and tangent != 0:  # a curve continues a line's direction
                tangent = unit(place - before[1] if ends_line else after[1] - place)
            ending, starting = (number, place, tangent), (chain.numbers[twin], place, tangent)
            cost = _fit_segment(chain, before, ending, ends_line, weight)[0]
            cost += _fit_segment(chain, starting, after, starts_line, weight)[0]
            if cost < best - 0.01:
                best = cost
                _put_knot(chain, knot, ending)
                _put_knot(chain, twin, starting)


@inline
def _level_lines(chain: Chain, knots: int, is_loop: bool, most: float) -> None:
    """Make lines horizontal or vertical that nearly are."""
    for knot in range(2 - is_loop, knots - 1 + is_loop):
        chord = chain.places[knot] - chain.places[knot - 1]
        rise = complex(0, chord.imag) if abs(chord.imag) < abs(chord.real) else chord.real + 0j
        if chain.is_straight[knot] and norm(rise) < min(most, norm(chord) / 16):
            chain.places[knot - 1] += rise * 0.5
            chain.places[knot] -= rise * 0.5
            if knot == 1:
                chain.places[knots - 1] = chain.places[0]
            elif knot == knots - 1:
                chain.places[0] = chain.places[knot]


@kernel
def _fit_segment(
    chain: Chain, a: Knot, b: Knot, is_straight: bool, weight: float
) -> tuple[float, complex, complex]:
    """The cost of the errors of a line, or of the best cubic, and its two control points."""
    first, end, chord = a[0] + 1, b[0], b[1] - a[1]
    # Points near a corner say little about where its sides run. A long side can leave out more.
    spare = min(max((end - first) / _LONG_SIDE - 1, 0.0), 1.0)
    while first < end and _is_rounded(chain, a, first, spare):
        first += 1
    while first < end and _is_rounded(chain, b, end - 1, spare):
        end -= 1
    samples, cost = _take_samples(chain, a, b, first, end), 0.0
    for number, place, tangent in a, b:  # each of a knot's two segments bears half of its error
        offset = chain.points[number] - place
        beyond_tip = max(norm(offset) - _TIP - spare, 0.0) / 2
        miss = dot(offset, 1j * tangent) if tangent != 0 else beyond_tip
        cost += weight * miss**2 / 2
        cost += _STRAYING * max(norm(offset) - chain.limits[number] * (1 + (tangent == 0)), 0.0)
        if is_straight and tangent != 0:
            cost += _KINK * norm(tangent - unit(chord)) ** 2
    # A line is measured as the cubic that runs along it at an even pace.
    handles = (chord / 3, -chord / 3) if is_straight else _fit_cubic(chain, a, b, samples)
    for at in range(0, samples, WIDTH):
        _, x, y, _, _ = _project(chain.samples, at, chord, handles[0], handles[1])
        squared, counts = x * x + y * y, lanes.load(chain.samples[_COUNT], at)
        beyond = lanes.maximum(lanes.sqrt(squared) - lanes.load(chain.samples[_LIMIT], at), 0)
        costs = squared * counts * weight + beyond * _STRAYING
        cost += lanes.total(lanes.where(lanes.numbers() < samples - at, costs, 0))
    return (cost, a[1], b[1]) if is_straight else (cost, a[1] + handles[0], b[1] + handles[1])


@inline
def _is_rounded(chain: Chain, knot: Knot, at: int, spare: float) -> bool:
    reach = min(_ROUNDING, chain.limits[at]) * (1 + spare)
    return knot[2] == 0 and norm(chain.points[at] - knot[1]) < reach


@inline
def _take_samples(chain: Chain, a: Knot, b: Knot, first: int, end: int) -> int:
    """Fill `samples` with the means of runs of the points between two knots; return how many."""
    run, samples, count = min(1 + (end - first) // WIDTH, _LONGEST_RUN), chain.samples, 0
    start = chain.lengths[a[0]]
    pace = 1 / (chain.lengths[b[0]] - start + 1e-9)
    for at in range(first, end, run):
        stop, sample = min(at + run, end), np.uint64(count)
        offset = _mean(chain, at, stop) - a[1]
        samples[_X, sample], samples[_Y, sample] = offset.real, offset.imag
        samples[_COUNT, sample], samples[_LIMIT, sample] = stop - at, chain.limits[np.uint64(at)]
        middle = (chain.lengths[np.uint64(at)] + chain.lengths[np.uint64(stop - 1)]) / 2
        samples[_TIME, sample] = (middle - start) * pace
        count += 1
    return count


@inline
def _fit_cubic(chain: Chain, a: Knot, b: Knot, samples: int) -> tuple[complex, complex]:
    """The control points' offsets from the knots, by Gauss-Newton on distances along normals."""
    length, inward = chain.lengths[b[0]] - chain.lengths[a[0]] + 1e-9, 1 + (b[0] - a[0]) // 5
    ahead = a[2] if a[2] != 0 else unit(chain.points[a[0] + inward] - a[1])
    behind = -b[2] if b[2] != 0 else unit(chain.points[b[0] - inward] - b[1])
    # The offsets are multiples of those directions. Only at a corner may they have a sideways part.
    one = other = complex(length / 3)
    equations = chain.equations
    for _ in range(_ITERATIONS):
        equations[:] = 0
        for at in range(0, samples, WIDTH):
            time, x, y, dx, dy = _project(
                chain.samples, at, b[1] - a[1], one * ahead, other * behind
            )
            lanes.store(chain.samples[_TIME], at, time)
            early, late = 3 * time * (1 - time) * (1 - time), 3 * time * time * (1 - time)
            terms = (
                early * (dx * ahead.imag - dy * ahead.real),
                early * (dx * ahead.real + dy * ahead.imag) * np.float64(a[2] == 0),
                late * (dx * behind.imag - dy * behind.real),
                late * (dx * behind.real + dy * behind.imag) * np.float64(b[2] == 0),
                dx * y - dy * x,
            )
            scale = lanes.where(lanes.numbers() < samples - at, 1 / (dx * dx + dy * dy + 1e-24), 0)
            for i in range(4):
                for j in range(i, 5):
                    equations[i, j] += lanes.total(terms[i] * scale * terms[j])
                    equations[j, i] = equations[i, j]
        _solve(equations, 0.004)
        one += complex(equations[0, 4], equations[1, 4])
        other += complex(equations[2, 4], equations[3, 4])
        one = within(complex(max(one.real, length / 16), one.imag), 0.7 * length)
        other = within(complex(max(other.real, length / 16), other.imag), 0.7 * length)
    return one * ahead, other * behind


@inline
def _project(
    samples: NDArray, at: int, chord: complex, leaving: complex, arriving: complex
) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """Take sixteen samples a Newton step toward their nearest points on a cubic that starts at 0.

    Returns those points' parameters, the samples' offsets from them, and the curve's velocity.
    """
    linear, square = leaving * 3.0, (chord + arriving - leaving * 2.0) * 3.0
    cube = chord - linear - square
    across, down = (cube.real, square.real, linear.real), (cube.imag, square.imag, linear.imag)
    x, y = lanes.load(samples[_X], at), lanes.load(samples[_Y], at)
    time = lanes.load(samples[_TIME], at)
    (near_x, dx), (near_y, dy) = _evaluate(across, time), _evaluate(down, time)
    time += ((x - near_x) * dx + (y - near_y) * dy) / (dx * dx + dy * dy + 1e-9)
    time = lanes.minimum(lanes.maximum(time, 0), 1)
    return time, x - _evaluate(across, time)[0], y - _evaluate(down, time)[0], dx, dy


@inline
def _evaluate(coefficients: tuple[float, float, float], time: Lanes) -> tuple[Lanes, Lanes]:
    """A cubic polynomial without a constant term, and its derivative."""
    cube, square, linear = coefficients
    value = ((time * cube + square) * time + linear) * time
    return value, (time * (3 * cube) + 2 * square) * time + linear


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
