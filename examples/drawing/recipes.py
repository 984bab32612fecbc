"""The pictures of the recipes, from the files that their commands write."""

import csv
import json
from pathlib import Path

import numpy as np
import tifffile
from manual import follow, sections
from PIL import ImageDraw
from rasterio import features, warp
from rasterio import open as open_raster

import imgkmeans as ik
from drawing.sheets import (
    ROOT,
    columns,
    enlarged,
    framed,
    kilobytes,
    picture,
    rendered,
    sheet,
    stacked,
)

COVER_COLORS = {
    "water": (60, 120, 200),
    "forest": (30, 100, 60),
    "crops": (160, 205, 100),
    "soil": (225, 195, 150),
}


def cook(heading):
    """Follow a recipe, and return the variables of any Python in it."""
    return follow(sections(ROOT / "docs/recipes.md")[heading])


def site():
    def panels(state):
        files = "site/photo.png", "site/chart.png", "site/logo.png"
        return [(framed(enlarged(file, 2)), f"{state}: {kilobytes(file)}") for file in files]

    before = panels("before")
    cook("Compress a website's images")
    return sheet(before, panels("after"))


def shop():
    cook("Put product photos on a white background")
    names = "mug", "glasses", "set"
    return sheet(
        [(f"shop/{name}.jpg", f"shop/{name}.jpg") for name in names],
        [(framed(f"white/{name}.jpg"), f"white/{name}.jpg") for name in names],
    )


def tracing():
    cook("Convert a logo to SVG")
    return columns(
        *(
            [(enlarged(source, 4), source), (rendered(traced, 600), traced)]
            for source, traced in [("logo.png", "logo.svg"), ("logo.jpg", "from-jpeg.svg")]
        )
    )


def epaper():
    cook("Dither a picture for an e-paper display")
    # The margin makes each panel as wide as its place, so that no dot is resampled.
    margin = (0, 0), (18, 18), (0, 0)
    photo = picture("coffee.png").resize((450, 300)).crop((25, 0, 425, 300))
    panels = (photo, "coffee.png"), (picture("panel.png"), "panel.png")
    return sheet([(np.pad(each, margin, constant_values=255), name) for each, name in panels])


def gif():
    cook("Make a GIF from frames")
    frames = ik.read_image("bounce.gif")
    return sheet([(frames[number - 1], f"frame {number}") for number in (1, 4, 7, 10)])


def cells():
    cook("Count and measure cells")
    nuclei, cytoplasm = tifffile.imread("plate/A1.tif") / 2600
    shown = np.uint8(255 * np.dstack([nuclei / 3, nuclei / 3 + cytoplasm, nuclei]).clip(0, 1))
    with Path("cells.csv").open(encoding="utf-8-sig") as table:
        count = sum(row["file"].endswith("A1.tif") for row in csv.DictReader(table))
    return sheet(
        [
            (shown, "DAPI in blue, GFP in green"),
            (next(Path("nuclei").glob("A1-overlay.*")), f"{count} nuclei"),
            (next(Path("cells").glob("A1-overlay.*")), "grown by 5 pixels"),
        ]
    )


def notes():
    cook("Clean up a scan of notes")
    files = "notes.jpg", "notes-small.png"
    return sheet([(framed(file), f"{file}, {kilobytes(file)}") for file in files])


def land():
    """The polygons are projected back onto the scene's grid by GDAL, as a GIS would do it."""
    cook("Map land cover for a GIS")
    with open_raster("scene.tif") as scene:
        shown = np.uint8(255 * (np.dstack(scene.read()[:3]) / 2400).clip(0, 1) ** 0.7)
        cover = np.zeros_like(shown)
        for feature in json.loads(Path("cover.geojson").read_text("utf-8"))["features"]:
            polygon = warp.transform_geom("EPSG:4326", scene.crs, feature["geometry"])
            inside = features.geometry_mask([polygon], scene.shape, scene.transform, invert=True)
            cover[inside] = COVER_COLORS[feature["properties"]["name"]]
    return sheet([(shown, "scene.tif"), (cover, "cover.geojson, coloured by name")])


def training():
    cook("Label a training set for COCO or YOLO")
    coco = json.loads(Path("coco/train.json").read_text("utf-8"))
    names = {category["id"]: category["name"] for category in coco["categories"]}
    files = {image["id"]: image["file_name"] for image in coco["images"]}
    photos = {number: picture(f"things/{file}") for number, file in files.items()}
    for annotation in coco["annotations"]:
        pen = ImageDraw.Draw(photos[annotation["image_id"]])
        left, top, width, height = annotation["bbox"]
        pen.rectangle((left, top, left + width, top + height), outline="#ffd60a", width=5)
        for polygon in annotation["segmentation"]:
            pen.line(polygon + polygon[:2], "#00e676", 6, "curve")
        name = names[annotation["category_id"]]
        pen.rectangle((left, top - 54, left + 150, top), "#ffd60a")
        pen.text((left + 10, top - 12), name, "black", anchor="ls", font_size=48)
    return sheet([(photos[number], file) for number, file in files.items()])


def groups():
    known = cook("Group similar photos")
    paths, labels = np.array(known["paths"]), known["groups"]
    return sheet([(stacked(paths[labels == group]), f"group {group}") for group in range(4)])


PICTURES = {
    "recipe-site.jpg": site,
    "recipe-shop.jpg": shop,
    "tracing.jpg": tracing,
    "recipe-epaper.png": epaper,
    "recipe-gif.jpg": gif,
    "recipe-cells.jpg": cells,
    "recipe-notes.jpg": notes,
    "recipe-land.jpg": land,
    "recipe-training.jpg": training,
    "recipe-groups.jpg": groups,
}
