import numpy as np
import pytest

from imgkmeans.imaging.voting import FULL_LEAD, LEAD_BITS, Round, Voters, new_tally, vote

ROWS, COLUMNS, MARGIN = 15, 21, 4


def falloff(excess):
    """1 / (1 + excess)², with the logarithm and the power straight between powers of two."""
    knots = np.arange(-45, 22)
    return np.interp(-2 * np.interp(1 + excess, 2.0**knots, knots), knots, 2.0**knots)


def naive_vote(colors, labels, leads, rule, y, x):
    steps = [(rule.dilation * (n // 3 - 1), rule.dilation * (n % 3 - 1)) for n in range(9)]
    steps += [(-rule.plane_rows, 0), (rule.plane_rows, 0)] * bool(rule.plane_weight)
    rows, columns = (np.array(steps) + np.array([y, x])).T
    weights = falloff(np.square(colors[rows, columns] - colors[y, x]).sum(1) * rule.sensitivity)
    weights *= labels[rows, columns] > 0
    weights[9:] *= rule.plane_weight
    if (labels[rows, columns] != labels[y, x]).sum() < rule.quorum:
        return labels[y, x], leads[y, x]
    if rule.quorum and rule.dilation == 1:
        weights[4] = min(1, 1.5 * np.delete(weights, 4).max()) or 1
    votes = np.bincount(labels[rows, columns], weights * leads[rows, columns], 2)
    second, most = np.sort(votes)[-2:]
    return votes.argmax(), np.clip(rule.gain * (most - second) / weights.sum(), 1, FULL_LEAD)


def test_the_falloff_is_near_its_formula():
    excess = np.geomspace(1e-3, 1e5, 999)
    np.testing.assert_allclose(falloff(excess), 1 / (1 + excess) ** 2, rtol=0.2)


@pytest.mark.parametrize("classes", [2, 65_535])
@pytest.mark.parametrize(
    ("dilation", "quorum", "plane_weight"), [(1, 1, 0), (1, 5, 0), (2, 5, 0), (3, 0, 2.5)]
)
def test_a_round_equals_a_naive_count(classes, dilation, quorum, plane_weight):
    random, shape = np.random.default_rng(0), (ROWS + 2 * MARGIN, 32)
    labels, leads = np.zeros(shape, int), random.integers(1, FULL_LEAD, shape)
    choices = np.append(random.integers(1, classes + 1, 6), [0, classes])
    labels[MARGIN:-MARGIN, :COLUMNS] = random.choice(choices, (ROWS, COLUMNS))
    labels[6:13, 3:10] = 1
    colors = random.random((*shape, 3)).astype("f4")
    voters = Voters.blank(*shape, 3, 3)
    voters.colors[:] = np.where(labels[..., None], colors, np.nan).swapaxes(1, 2)
    voters.ballots[:] = np.where(labels, labels << LEAD_BITS | leads, 0)
    rule = Round(dilation, 9.0, 2.0, quorum, 2, float(plane_weight))
    found = voters.results
    found[:] = 0
    vote(voters, rule, MARGIN, MARGIN + ROWS, COLUMNS, new_tally())

    expected = np.array(
        [naive_vote(colors, labels, leads, rule, *at) for at in np.argwhere(labels)]
    )
    assert not found[labels == 0].any()
    np.testing.assert_array_equal(found[labels > 0] >> LEAD_BITS, expected[:, 0])
    np.testing.assert_allclose(found[labels > 0] & FULL_LEAD, expected[:, 1], atol=1.1)
