"""One COCO data set for many images, complete even if the run was broken off and resumed."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import IO, Any

import click

from imgkmeans.batch.finding import is_folder
from imgkmeans.errors import ExistingFileError
from imgkmeans.io.files import write_bytes
from imgkmeans.io.vectors.coco import VERSION, JsonObject, encode_dataset
from imgkmeans_cli.run.naming import common_folder, relative_path
from imgkmeans_cli.run.resuming import Columns, Journal


class CocoFile:
    """Keeps each image's annotations in a journal until the run ends.

    They are then added to the earlier data set, if the run is `resumed` and there is one. Someone
    may have corrected that, so everything in it keeps its id, its order and any added keys.
    """

    def __init__(self, journal: Journal, path: Path, resumed: bool, inputs: Sequence[str]) -> None:
        self.journal, self._path, self._resumed = journal, path, resumed
        self._folders = [os.path.abspath(p if is_folder(p) else Path(p).parent) for p in inputs]
        self._home = os.path.abspath(path.parent)
        context = click.get_current_context()
        scene, names = context.params.get("scene"), context.params.get("names")
        # Objects with names get an id for each name. Any other category's id is its label.
        self._ids_follow_names = bool(scene and names)
        words = f" --scene {scene}" * bool(scene) + " --names" * self._ids_follow_names
        self._description = f"imgkmeans {context.info_name}{words}"  # says what the ids mean
        earlier = self._read_earlier()
        if not scene and isinstance(names, list):
            self._check_names(names, earlier["categories"])

    def __contains__(self, source: str) -> bool:
        return (key := os.path.abspath(source)) in self.journal or key in self._images

    def add(self, source: str, columns: Columns | None) -> None:
        """List an image next, with these annotations or else those of an earlier run."""
        self.journal.add(os.path.abspath(source), columns)

    def write(self, file: IO[bytes]) -> bool:
        """Write the JSON, and return whether any earlier annotations were replaced."""
        earlier = self._read_earlier()  # someone may have saved it since
        images, annotations = dict(self._images), defaultdict(list)
        for annotation in earlier["annotations"]:
            annotations[annotation["image_id"]].append(annotation)
        categories = {category["id"]: category for category in earlier["categories"]}
        image_ids, new, replaced = _next_ids(earlier["images"]), [], set()
        for key in filter(self.journal.__contains__, self.journal.order()):
            columns = self._numbered(key, categories)
            height, width = columns["shape"]
            if key not in images:
                images[key] = {"id": next(image_ids), "file_name": ""}
            elif _agree(annotations[images[key]["id"]], columns["annotations"]):
                continue
            else:
                replaced.add(images[key]["id"])
            images[key] |= {"width": width, "height": height}
            new.append(key)

        root = common_folder([*self._folders, *map(os.path.dirname, images)]) or self._home
        kept = (each for each in earlier["annotations"] if each["image_id"] not in replaced)
        ids = _next_ids(earlier["annotations"])
        added = (
            {"id": next(ids), "image_id": images[key]["id"], **annotation}
            for key in new
            for annotation in self._numbered(key, categories)["annotations"]
        )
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

    def _check_names(self, names: list[str], categories: list[JsonObject]) -> None:
        """Refuse to file new classes under the earlier data set's other names."""
        earlier = [category.get("name") for category in categories]
        if earlier and earlier[: len(names)] != names:
            raise ExistingFileError(
                f"Cannot add to {self._path}, whose classes have other names; give the same "
                "--names, or name another file."
            )

    def _numbered(self, key: str, categories: dict[int, JsonObject]) -> Columns:
        """An image's part, with the data set's category ids. New categories are added to those."""
        columns = self.journal[key]
        if self._ids_follow_names:
            [own] = columns["categories"]
            same = (
                number for number, each in categories.items() if each.get("name") == own["name"]
            )
            own["id"] = next(chain(same, _next_ids(categories.values())))
            for annotation in columns["annotations"]:
                annotation["category_id"] = own["id"]
        for category in columns["categories"]:
            categories.setdefault(category["id"], category)
        return columns

    def _read_earlier(self) -> dict[str, Any]:
        """The earlier data set, or an empty one. Its images are noted by their absolute paths."""
        info = {"description": self._description, "version": VERSION}
        self._images: dict[str, JsonObject] = {}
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


def _next_ids(entries: Iterable[JsonObject]) -> Iterator[int]:
    return count(1 + max((entry["id"] for entry in entries), default=0))


def _agree(earlier: list[JsonObject], fresh: list[JsonObject]) -> bool:
    """Whether the earlier annotations say all that the fresh ones do, and perhaps more."""
    pairs = zip(earlier, fresh, strict=False)
    return len(earlier) == len(fresh) and all(new.items() <= old.items() for old, new in pairs)
