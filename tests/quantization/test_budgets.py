import numpy as np
import pytest

import imgkmeans as ik
from imgkmeans.errors import BudgetError
from imgkmeans.quantization import budgets
from imgkmeans.quantization.scoring.difference import ciede2000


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


def test_a_plain_backdrop_does_not_hide_the_subject(photo):
    image = np.random.default_rng(0).integers(244, 247, (400, 500, 1), np.uint8).repeat(3, 2)
    subject = np.s_[192:256, 224:288]
    image[subject] = photo[60:124, 120:184]
    after = ik.quantize(image, max_error=2).to_array()
    assert ciede2000(image[subject].reshape(-1, 3), after[subject].reshape(-1, 3)).mean() <= 6
    assert "a small part" in ik.quantize(image, 3, max_error=2).doubt
