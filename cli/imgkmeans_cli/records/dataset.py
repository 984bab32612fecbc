"""One COCO data set for many images, complete even if the run was broken off and resumed."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import IO, Any

from imgkmeans.batch.finding import is_folder
from imgkmeans.errors import ExistingFileError
from imgkmeans.io.files import write_bytes
from imgkmeans.io.vectors.coco import VERSION, Entry, encode_dataset
from imgkmeans_cli.run.naming import common_folder, relative_path
from imgkmeans_cli.run.resuming import Columns, Journal


class Dataset:
    """Keeps each image's annotations in a journal until the run ends.

    They are then added to the earlier data set, if the run is `resumed` and there is one. People
    correct those, so all in it keeps its ids, its order and any keys that were added.
    """

    def __init__(
        self, journal: Journal, path: Path, resumed: bool, command: str, inputs: Sequence[str]
    ) -> None:
        self._journal, self._path, self._resumed = journal, path, resumed
        self._description = f"imgkmeans {command}"
        self._folders = [os.path.abspath(p if is_folder(p) else Path(p).parent) for p in inputs]
        self._listed: dict[str, None] = {}
        self._read_earlier()

    @property
    def has_news(self) -> bool:
        """Whether any image was annotated for it."""
        return bool(self._journal)

    def __contains__(self, source: str) -> bool:
        return (key := os.path.abspath(source)) in self._journal or key in self._images

    def add(self, source: str, columns: Columns | None) -> None:
        """List an image next, with these annotations or else those of an earlier run."""
        self._listed[key := os.path.abspath(source)] = None
        if columns is not None:
            self._journal[key] = columns

    def write(self, file: IO[bytes]) -> bool:
        """Write the JSON, and return whether any earlier annotations gave way to different ones."""
        earlier = self._read_earlier()  # someone may have saved it since
        order = [*sorted(set(self._journal).difference(self._listed)), *self._listed]
        images, annotations = dict(self._images), defaultdict(list)
        for annotation in earlier["annotations"]:
            annotations[annotation["image_id"]].append(annotation)
        categories = {category["id"]: category for category in earlier["categories"]}
        image_ids, new, replaced = _next_ids(earlier["images"]), [], set()
        for key in filter(self._journal.__contains__, order):
            columns = self._journal[key]
            height, width = columns["shape"]
            if key not in images:
                images[key] = {"id": next(image_ids), "file_name": ""}
            elif _agree(annotations[images[key]["id"]], columns["annotations"]):
                continue
            else:
                replaced.add(images[key]["id"])
            images[key] |= {"width": width, "height": height}
            categories = {each["id"]: each for each in columns["categories"]} | categories
            new.append(key)

        root = common_folder([*self._folders, *map(os.path.dirname, images)]) or self._home
        kept = (each for each in earlier["annotations"] if each["image_id"] not in replaced)
        added = self._annotations(new, images, _next_ids(earlier["annotations"]))
        dataset = earlier | {
            "info": earlier["info"] | {"image_folder": relative_path(root, self._home)},
            "images": (
                image | {"file_name": relative_path(key, root)} for key, image in images.items()
            ),
            "categories": [categories[number] for number in sorted(categories)],
            "annotations": chain(kept, added),
        }
        write_bytes(file, encode_dataset(dataset))
        return bool(replaced)

    def _annotations(
        self, keys: list[str], images: dict[str, Entry], ids: Iterator[int]
    ) -> Iterator[Entry]:
        for key in keys:
            for annotation in self._journal[key]["annotations"]:
                yield {"id": next(ids), "image_id": images[key]["id"], **annotation}

    @property
    def _home(self) -> str:
        return os.path.abspath(self._path.parent)

    def _read_earlier(self) -> dict[str, Any]:
        """The earlier data set, or an empty one. Its images are noted by their absolute paths."""
        info = {"description": self._description, "version": VERSION}
        self._images: dict[str, Entry] = {}
        if not (self._resumed and self._path.is_file() and self._path.stat().st_size):
            return {"info": info, "images": [], "categories": [], "annotations": []}
        try:
            earlier = json.loads(self._path.read_bytes())
            root = os.path.abspath(Path(self._home, earlier["info"]["image_folder"]))
            for image in earlier["images"]:
                self._images[os.path.abspath(Path(root, image["file_name"]))] = image
            for entries in "images", "categories", "annotations":
                _next_ids(earlier[entries])
            is_ours = earlier["info"]["description"] == self._description
        except (ValueError, LookupError, TypeError):
            is_ours = False
        if not is_ours:
            raise ExistingFileError(
                f"Cannot add to {self._path}, which is no data set of {self._description}; "
                "name another file."
            )
        self._folders.append(root)
        return earlier


def _next_ids(entries: list[Entry]) -> Iterator[int]:
    return count(1 + max((entry["id"] for entry in entries), default=0))


def _agree(earlier: list[Entry], fresh: list[Entry]) -> bool:
    """Whether the earlier annotations say all that the fresh ones do, and perhaps more."""
    pairs = zip(earlier, fresh, strict=False)
    return len(earlier) == len(fresh) and all(new.items() <= old.items() for old, new in pairs)
