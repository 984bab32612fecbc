import json
from io import BytesIO

import numpy as np
import pytest

import imgkmeans as ik
from imgkmeans.io.documents import Document


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_whole_numbers_may_be_written_as_floats(photo, encoding):
    model, file = ik.fit_segmenter(photo, 3, bands=[0, 1, 2], min_size=4), BytesIO()
    model.save(file)
    text = json.dumps(json.loads(file.getvalue(), parse_int=float), sort_keys=True)
    again = ik.Segmenter.load(BytesIO(text.encode(encoding)))
    assert again.settings == model.settings
    assert np.array_equal(*(ik.segment(photo, model=each).labels for each in (model, again)))


def test_a_file_cut_short_says_so():
    with pytest.raises(ik.Error, match="cut short"):
        ik.features.Codebook.load(BytesIO(b'{"format": "imgkmeans-codebook", "words": [[0.5, 0.'))


@pytest.mark.parametrize(
    ("values", "cause"), [("x" * 10**6, "1 MB"), ([0] * 70_000, "62,500 values")], ids=range(2)
)
def test_what_is_too_large_to_read_is_not_written(values, cause):
    file, small = BytesIO(), Document("model", 1, 10**6)
    with pytest.raises(ik.Error, match=cause):
        small.write(file, {"values": values}, True)
    Document("model", 1).write(file, {"values": values}, True)
    with pytest.raises(ik.Error, match=cause):
        small.read(file, dict)
