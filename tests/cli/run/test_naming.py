from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from imgkmeans.batch.finding import Found
from imgkmeans_cli.job import Job
from imgkmeans_cli.run.naming import Naming

JOB = Job(print, "labels", extras=["overlay.png"], keeps="tiff")


def outputs(paths, **wishes):
    naming = Naming(JOB, ["png", "tif"], **wishes)
    images = [Found(path, path.index("/") + 1) for path in paths]
    stems = naming.stems(images)
    return [naming.outputs(path, stem)[1] for path, stem in zip(paths, stems, strict=True)]


@pytest.mark.parametrize(
    ("paths", "folder", "expected"),
    [
        (["in/a.jpg", "in/b.tif"], None, ["in/a-labels.png", "in/b-labels.tif"]),
        (["in/sub/a.b.jpg"], "out", ["out/sub/a.b.png"]),
        (["in/a.jpg", "in/a.png"], "out", ["out/a-jpg.png", "out/a-png.png"]),
        (["in/a.jpg", "in/A.png"], None, ["in/a-jpg-labels.png", "in/A-png-labels.png"]),
        (["x/a.png", "y/a.png", "y/b.png"], "out", ["out/x/a.png", "out/y/a.png", "out/b.png"]),
        (["in/a.png", "in/a-overlay.png"], "out", ["out/a.png", "out/a-overlay-2.png"]),
    ],
)
def test_names(paths, folder, expected):
    assert [Path(main).as_posix() for main, _ in outputs(paths, folder=folder)] == expected


paths = st.builds(
    "{}/{}.{}".format,
    st.sampled_from(["x", "y", "y/x"]),
    st.sampled_from(["a", "A", "a-jpg", "a-overlay", "a-2", "a-jpg-2", "é", "e\u0301"]),
    st.sampled_from(["jpg", "JPG", "png"]),
)


@given(st.lists(paths, min_size=8, unique=True), st.sampled_from([None, "out"]))
def test_no_two_outputs_share_a_name(paths, folder):
    names = [name.lower() for each in outputs(paths, folder=folder) for name in each]
    assert len(set(names)) == 2 * len(paths)
