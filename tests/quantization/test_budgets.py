import pytest

import imgkmeans as ik
from imgkmeans.errors import BudgetError
from imgkmeans.quantization import budgets


@pytest.fixture(params=[20, 20_000], ids=["misleading sample", "good sample"])
def sampled(request, monkeypatch):
    monkeypatch.setattr(budgets, "_SAMPLED_FROM", 0)
    monkeypatch.setattr(budgets, "_SAMPLE", request.param)


@pytest.mark.parametrize("limit", [3, 4])
def test_a_count_guessed_from_a_sample_is_checked_on_every_pixel(photo, sampled, limit):
    result = ik.quantize(photo, max_error=limit)
    fewer = ik.quantize(photo, len(result.palette) - 1)
    assert result.error().ciede2000 <= limit < fewer.error().ciede2000


def test_a_limit_out_of_reach_is_refused_after_sampling(photo, sampled):
    with pytest.raises(BudgetError):
        ik.quantize(photo, 16, max_error=0.1)
