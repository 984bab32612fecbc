import os
import sys

import pytest
from PIL import Image

import imgkmeans as ik
from imgkmeans.batch.finding import Finder

posix_only = pytest.mark.skipif(
    sys.platform == "win32", reason="needs symbolic links and named pipes"
)


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def found(folder, **patterns):
    return [path.relative_to(folder).as_posix() for path in ik.batch.find(folder, **patterns)]


def test_only_visible_images_are_found_in_order(tmp_path):
    touch(tmp_path, "b.JPG", "a.png", "notes.txt", "._a.png", ".git/c.png", "sub/d.tif")
    touch(tmp_path, "scan.zarr/c/0.png")
    assert found(tmp_path) == ["a.png", "b.JPG", "scan.zarr", "sub/d.tif"]


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        ({"include": "*.jpg"}, ["B.JPG", "raw/d.jpg"]),
        ({"include": ["raw"]}, ["raw/c.png", "raw/d.jpg", "raw/old/e.png"]),
        ({"exclude": ["raw/"]}, ["B.JPG", "a.png"]),
        ({"exclude": ["raw/old", "a.*"]}, ["B.JPG", "raw/c.png", "raw/d.jpg"]),
        ({"include": ["raw/*.png"], "exclude": ["old"]}, ["raw/c.png"]),
        ({"include": ["**/*.jpg"]}, ["B.JPG", "raw/d.jpg"]),
    ],
)
def test_patterns(tmp_path, patterns, expected):
    touch(tmp_path, "a.png", "B.JPG", "raw/c.png", "raw/d.jpg", "raw/old/e.png")
    assert found(tmp_path, **patterns) == expected


def test_an_output_is_known_by_its_original(tmp_path):
    touch(tmp_path, "a.jpg", "a-16colors.png", "a-jpg-cutout.png", "a-labels-overlay.png")
    touch(tmp_path, "bottle-labels.png", "icon.png")
    Image.new("L", (1, 1)).save(tmp_path / "a-mask.png")
    Image.new("RGBA", (1, 1)).save(tmp_path / "icon-mask.png")
    assert found(tmp_path) == ["a.jpg", "bottle-labels.png", "icon-mask.png", "icon.png"]


@posix_only
def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    touch(tmp_path, "in/a.png", "elsewhere/b.png")
    (tmp_path / "in/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "in/loop").symlink_to(tmp_path / "in")
    os.mkfifo(tmp_path / "in/pipe.png")
    assert found(tmp_path / "in") == ["a.png", "more/b.png"]


@posix_only
def test_only_regular_files_are_taken(tmp_path):
    touch(tmp_path, "a.png")
    os.mkfifo(tmp_path / "pipe")
    links = {"loop": "loop", "loop.png": "loop.png", "gone.png": "gone", "piped.png": "pipe"}
    for name, target in (links | {"b.png": "a.png", "null.png": os.devnull}).items():
        (tmp_path / name).symlink_to(target)
    assert found(tmp_path) == ["a.png", "b.png"]


@posix_only
def test_cross_linked_folders_are_searched_once_under_their_own_names(tmp_path):
    names = [f"d{number:02}" for number in range(14)]
    for name in names:
        touch(tmp_path, f"{name}/a.png")
        for other in names:
            (tmp_path / name / f"to-{other}").symlink_to(f"../{other}")
    (tmp_path / "current").symlink_to("d05")
    assert found(tmp_path) == [f"{name}/a.png" for name in names]
    assert found(tmp_path, include="current", exclude="to-*") == ["current/a.png"]
    assert len(Finder().gather([str(tmp_path / name) for name in names])) == len(names)


def test_slides_are_found(tmp_path):
    touch(tmp_path, *(names := ["a.svs", "b.ome.btf", "c.NDPI", "d.qptiff", "e.lsm"]))
    assert found(tmp_path) == names


def test_a_file_named_twice_is_gathered_once(tmp_path):
    touch(tmp_path, "a.png")
    paths = [str(tmp_path), f"{tmp_path}/a.png", f"{tmp_path}/../{tmp_path.name}/a.png"]
    assert len(Finder().gather(paths)) == 1


def test_a_missing_folder_is_an_error(tmp_path):
    with pytest.raises(ik.Error, match="Cannot list"):
        ik.batch.find(tmp_path / "absent")
