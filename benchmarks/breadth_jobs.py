"""Everything a user can call, each with the fastest peer that does the same, for breadth.py."""

import json
import subprocess
from collections.abc import Callable
from copy import copy
from functools import partial
from io import BytesIO
from typing import Any, NamedTuple

import cv2
import imagequant
import numpy as np
import rasterio.features
from breadth_inputs import Input
from fast_slic.avx2 import SlicAvx2
from masks import doxa, grabcut, watershed
from PIL import Image, ImageOps
from pycocotools import mask as coco
from quantization import as_png, pngquant_and_oxipng
from scipy import ndimage
from skimage import color, graph, measure, morphology, segmentation
from sklearn.cluster import KMeans
from strokes import forest

import imgkmeans as ik
from imgkmeans.core.registry import ALGORITHMS, INITS
from imgkmeans.io import formats

Call = Callable[[], object]
Setup = Callable[[Input], Call]  # does what is not timed, and returns what is

LIKE_OURS: dict[str, dict[str, Any]] = {
    "jpeg": {"quality": 92, "subsampling": 0},
    "tiff": {"compression": "tiff_adobe_deflate"},
    "webp": {"lossless": True},
}


class Job(NamedTuple):
    ours: Setup
    peer: Setup | None = None
    slow_peer: bool = False  # it would take minutes at 24 MP


def task(function: Callable, *arguments: Any, **options: Any) -> Setup:
    return lambda given: partial(function, given.array, *arguments, **options, **given.reading)


def then(first: Setup, use: Callable[[Any], object]) -> Setup:
    """Time only what is done with a result."""
    return lambda given: partial(use, first(given)())


def saved(format: str, **options: Any) -> Callable[[Any], object]:
    return lambda result: result.save(BytesIO(), format, **options)


def smallest(format: str, **options: Any) -> Setup:
    """The search and the file that it was for."""

    def setup(given: Input) -> Call:
        durations = 80 if given.array.ndim == 4 else None
        search = task(ik.quantize, quality=75, format=format, durations=durations, **options)(given)
        return lambda: search().save(BytesIO(), format)

    return setup


def afresh(use: Callable[[Any], object]) -> Callable[[Any], object]:
    """Use a copy, since results remember what they have worked out."""
    return lambda result: use(copy(result))


def libimagequant(colors: int, dither: float = 0.0) -> Setup:
    def setup(given: Input) -> Call:
        raw, size = given.picture.convert("RGBA").tobytes(), given.picture.size
        return partial(imagequant.quantize_raw_rgba_bytes, raw, *size, dither, colors)

    return setup


def shrunk_by_pillow(given: Input) -> Call:
    return lambda: imagequant.quantize_pil_image(ImageOps.contain(given.picture, (48, 48)), 0.0)


def png_peers(given: Input) -> Call:
    return partial(pngquant_and_oxipng, as_png(np.asarray(given.picture)))


def gifsicle(given: Input) -> Call:
    """Pillow makes the GIF that it needs."""
    first, *rest = map(Image.fromarray, given.rgb.reshape(-1, *given.channels.shape[-3:-1], 3))

    def shrink() -> object:
        first.save(file := BytesIO(), "gif", save_all=True, append_images=rest)
        command = ["gifsicle", "-O3", "--lossy=20"]
        return subprocess.run(command, input=file.getvalue(), capture_output=True, check=True)

    return shrink


def pillow_quantize(*arguments: Any, **options: Any) -> Setup:
    return lambda given: partial(given.picture.convert("RGB").quantize, *arguments, **options)


def pillow_save(picture_of: Callable[[Any], Image.Image], first: Setup, format: str) -> Setup:
    options = LIKE_OURS.get(format, {})
    return then(first, lambda result: picture_of(result).save(BytesIO(), format, **options))


def opencv_kmeans(given: Input) -> Call:
    stop = cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_MAX_ITER, 20, 0.5
    return partial(cv2.kmeans, given.points, 5, None, stop, 1, cv2.KMEANS_PP_CENTERS)


def slic(count: int) -> Setup:
    """fast-slic takes only flat RGB."""

    def setup(given: Input) -> Call:
        if given.reading:
            return partial(segmentation.slic, given.channels, count, 0.1)
        return lambda: SlicAvx2(num_components=count).iterate(given.rgb)

    return setup


def on_rgb(function: Callable, *arguments: Any) -> Setup:
    return lambda given: partial(function, given.rgb, *arguments)


def skimage_error(given: Input) -> Call:
    other = given.rgb // 2
    return lambda: color.deltaE_ciede2000(color.rgb2lab(given.rgb), color.rgb2lab(other))


def on_labels(first: Setup, use: Callable[[Input, np.ndarray], object]) -> Setup:
    return lambda given: partial(use, given, first(given)().labels)


def regionprops(given: Input, labels: np.ndarray) -> object:
    wanted = "area", "centroid", "bbox", "intensity_mean"
    return measure.regionprops_table(labels, given.channels, wanted)


def mark_boundaries(given: Input, labels: np.ndarray) -> object:
    return segmentation.mark_boundaries(given.rgb, labels.reshape(given.rgb.shape[:2]))


def gdal_polygons(given: Input, labels: np.ndarray) -> object:
    return json.dumps(list(rasterio.features.shapes(labels)))


def run_lengths(given: Input, labels: np.ndarray) -> object:
    masks = (labels == label for label in range(1, labels.max() + 1))
    return [coco.encode(np.asfortranarray(mask, np.uint8)) for mask in masks]


def split_and_measured(given: Input) -> Call:
    """scikit-image's recipe for splitting and measuring cells."""
    mask = MARKS(given)().mask

    def part() -> object:
        depth = ndimage.distance_transform_edt(mask)
        cores = measure.label(morphology.h_maxima(depth, 1))
        return regionprops(given, segmentation.watershed(-depth, cores, mask=mask))

    return part


def read(format: str, reader: Callable[[BytesIO], object]) -> Setup:
    def setup(given: Input) -> Call:
        picture = given.picture.convert("RGB") if format == "jpeg" else given.picture
        picture.save(file := BytesIO(), format, compress_level=1)
        return lambda: reader(BytesIO(file.getvalue()))

    return setup


def opencv_read(file: BytesIO) -> object:
    return cv2.imdecode(np.frombuffer(file.getvalue(), np.uint8), cv2.IMREAD_UNCHANGED)


def boxed(given: Input) -> Call:
    height, width = given.channels.shape[-3:-1]
    return task(ik.foreground, box=(width / 5, height / 5, width * 0.8, height * 0.8))(given)


def matted(given: Input) -> Call:
    """With a trimap, whose unknown band runs along the subject's outline."""
    mask = SUBJECT(given)().mask
    trimap = ndimage.minimum_filter(mask, 9) + 2 * ~ndimage.maximum_filter(mask, 9)
    return task(ik.foreground, hints=trimap)(given)


def hinted(function: Callable, **options: Any) -> Setup:
    return lambda given: task(function, hints=given.hints, **options)(given)


def random_forest(given: Input) -> Call:
    return partial(forest, [given.rgb], [given.hints.reshape(given.rgb.shape[:2])], [given.rgb])


def from_labels(given: Input) -> Call:
    return partial(ik.Segmentation.from_labels, CELLS(given)().labels, given.array, **given.reading)


def with_fitted(fit: Setup, function: Callable, keyword: str) -> Setup:
    return lambda given: task(function, **{keyword: fit(given)()})(given)


def textons(given: Input) -> Call:
    return task(task(ik.features.fit_codebook)(given)().textons)(given)


def transform(name: str, **options: Any) -> Setup:
    make = partial(getattr(ik.transforms, name), **options)
    return lambda given: partial(make(**given.reading), given.array)


def as_picture(array: np.ndarray) -> Image.Image:
    return Image.fromarray(np.asarray(array).reshape(-1, *array.shape[-2:]))


WEB_COLORS = Image.new("RGB", (1, 1)).convert("P")
WEB_PALETTE = np.array(WEB_COLORS.getpalette(), np.uint8).reshape(-1, 3)
INKS = "000000 ffffff 00ff00 0000ff ff0000 ffff00"
(PILLOW_INKS := Image.new("P", (1, 1))).putpalette(bytes.fromhex(INKS))
QUANTIZED, CLASSES = task(ik.quantize, 256), task(ik.segment, 5)
CELLS, SUBJECT = task(ik.superpixels), task(ik.foreground)
MARKS, OVERLAY = task(ik.foreground, scene="cells"), then(CELLS, ik.Segmentation.overlay)
LABEL_PEERS = {"json": run_lengths, "geojson": gdal_polygons}

JOBS = {
    **{f"quantize {n}": Job(task(ik.quantize, n), libimagequant(n)) for n in (2, 16, 256)},
    **{f"quantize {n}": Job(task(ik.quantize, n)) for n in (4096, "auto")},
    "quantize dither": Job(task(ik.quantize, 256, dither=True), libimagequant(256, 1.0)),
    **{
        f"quantize {method}": Job(task(ik.quantize, 16, dither=method), libimagequant(16, 1.0))
        for method in ("floyd-steinberg", "atkinson", "bayer", "blue-noise")
    },
    **{f"quantize {e}": Job(task(ik.quantize, 256, effort=e)) for e in ("fast", "max")},
    **{f"quantize {s}": Job(task(ik.quantize, 256, space=s)) for s in ("lab", "rgb")},
    "quantize palette": Job(
        task(ik.quantize, palette=WEB_PALETTE), pillow_quantize(palette=WEB_COLORS, dither=0)
    ),
    "quantize keep": Job(task(ik.quantize, 16, keep=["white"])),
    "quantize max_error": Job(task(ik.quantize, max_error=3)),
    "quantize max_bytes": Job(lambda given: task(ik.quantize, max_bytes=given.pixels // 4)(given)),
    "quantize quality png": Job(smallest("png"), png_peers, slow_peer=True),
    "quantize quality gif": Job(smallest("gif", matte="white"), gifsicle, slow_peer=True),
    "quantize quality webp": Job(smallest("webp")),
    "quantize inks": Job(
        task(ik.quantize, palette=INKS, dither=True), pillow_quantize(palette=PILLOW_INKS)
    ),
    "quantize linear_light": Job(task(ik.quantize, palette=INKS, dither=True, linear_light=True)),
    "quantize matte": Job(task(ik.quantize, 256, matte="white"), libimagequant(256)),
    "quantize size": Job(task(ik.quantize, 256, size=48), shrunk_by_pillow),
    "quantize traced": Job(lambda given: lambda: task(ik.quantize)(given)().to_bytes("svg")),
    "fit_palette": Job(task(ik.fit_palette, 256), libimagequant(256)),
    "extract_palette 6": Job(task(ik.extract_palette), libimagequant(6)),
    "extract_palette auto": Job(task(ik.extract_palette, "auto")),
    "extract_palette vivid": Job(task(ik.extract_palette, style="vivid"), libimagequant(6)),
    "Palette roles": Job(then(task(ik.extract_palette), ik.Palette.roles)),
    "segment 5": Job(CLASSES, opencv_kmeans, slow_peer=True),
    **{f"segment {n}": Job(task(ik.segment, n)) for n in (64, "auto")},
    **{
        f"segment {option}={value}": Job(task(ik.segment, 5, **{option: value}))
        for option, value in [
            *[("spatial", 0.3), ("texture", 1), ("smooth", 0), ("smooth", 2), ("min_size", 50)],
            *[("space", space) for space in ("rgb", "hsv", "intensity", "raw")],
        ]
    },
    "segment model": Job(with_fitted(task(ik.fit_segmenter), ik.segment, "model")),
    "segment hints": Job(hinted(ik.segment), random_forest, slow_peer=True),
    "segment hints model": Job(with_fitted(hinted(ik.fit_segmenter), ik.segment, "model")),
    "semantic features": Job(task(ik.features.semantic)),
    "semantic segment": Job(task(ik.segment, 5, features="semantic")),
    "semantic hints": Job(hinted(ik.segment, features="semantic"), random_forest, slow_peer=True),
    "semantic regions": Job(task(ik.regions, features="semantic")),
    "semantic foreground": Job(
        task(ik.foreground, features="semantic"), on_rgb(grabcut), slow_peer=True
    ),
    "semantic cutout": Job(
        then(task(ik.foreground, features="semantic"), afresh(ik.Foreground.cutout))
    ),
    "fit_segmenter": Job(task(ik.fit_segmenter)),
    **{f"superpixels {n}": Job(task(ik.superpixels, n), slic(n)) for n in (400, 4000)},
    "regions": Job(task(ik.regions), on_rgb(segmentation.felzenszwalb, 300), slow_peer=True),
    "foreground object": Job(SUBJECT, on_rgb(grabcut), slow_peer=True),
    "foreground box": Job(boxed),
    "foreground hints": Job(hinted(ik.foreground)),
    "foreground trimap": Job(matted),
    "foreground document": Job(task(ik.foreground, scene="document"), on_rgb(doxa, "ISAUVOLA")),
    "foreground cells": Job(
        lambda given: lambda: MARKS(given)().objects, on_rgb(watershed), slow_peer=True
    ),
    "foreground cells cleared": Job(
        task(ik.foreground, scene="cells", min_size=20, clear_border=True)
    ),
    "foreground cells grown": Job(task(ik.foreground, scene="cells", diameter=30, grow=5)),
    "mean_shift": Job(lambda given: partial(ik.mean_shift, given.points)),
    "kmeans": Job(
        lambda given: partial(ik.kmeans, given.points, 16),
        lambda given: partial(KMeans(16, random_state=0).fit, given.points),
        slow_peer=True,
    ),
    "choose_k": Job(lambda given: partial(ik.choose_k, given.channels, channel_axis=-1)),
    **{
        f"features {name}": Job(task(getattr(ik.features, name)))
        for name in ("intensity", "bands", "positions", "texture", "fit_codebook")
    },
    "features colors": Job(task(ik.features.colors, "lab"), on_rgb(color.rgb2lab)),
    "features stains": Job(task(ik.features.stains), on_rgb(color.rgb2hed)),
    "features flatten": Job(
        task(ik.features.flatten), on_rgb(cv2.pyrMeanShiftFiltering, 8, 20), slow_peer=True
    ),
    "features stack": Job(then(task(ik.features.bands), ik.features.stack)),
    "features textons": Job(textons),
    **{
        f"read_image {format}": Job(read(format, ik.read_image), read(format, opencv_read))
        for format in ("png", "jpeg", "tiff")
    },
    **{
        f"Quantized {format}": Job(
            then(QUANTIZED, saved(format)),
            None if format == "npy" else pillow_save(ik.Quantized.to_pil, QUANTIZED, format),
        )
        for format in formats.INDEXED_FORMATS
    },
    "Quantized to_array": Job(
        then(QUANTIZED, ik.Quantized.to_array),
        then(pillow_quantize(256, Image.Quantize.FASTOCTREE), lambda p: np.array(p.convert("RGB"))),
    ),
    "Quantized to_pil": Job(then(QUANTIZED, ik.Quantized.to_pil)),
    "Quantized preview": Job(then(QUANTIZED, ik.Quantized.preview)),
    "Quantized error": Job(then(QUANTIZED, afresh(ik.Quantized.error)), skimage_error, True),
    "Quantized svg": Job(then(task(ik.quantize, 8), saved("svg", tolerance=1))),
    **{
        f"Segmentation {format}": Job(
            then(CELLS, saved(format)),
            on_labels(CELLS, LABEL_PEERS[format]) if format in LABEL_PEERS else None,
            slow_peer=format == "json",
        )
        for format in formats.LABEL_FORMATS
    },
    **{
        f"Segmentation {format} tolerance": Job(then(CLASSES, saved(format, tolerance=1)))
        for format in formats.OUTLINE_FORMATS
    },
    "Segmentation polygons": Job(
        then(CLASSES, ik.Segmentation.polygons),
        on_labels(CLASSES, lambda given, labels: list(rasterio.features.shapes(labels))),
    ),
    "Segmentation adjacency": Job(
        then(CELLS, ik.Segmentation.adjacency),
        on_labels(CELLS, lambda given, labels: graph.RAG(labels)),
        slow_peer=True,
    ),
    "Segmentation annotations": Job(then(CLASSES, ik.Segmentation.annotations)),
    "Segmentation preview": Job(then(CLASSES, afresh(ik.Segmentation.preview))),
    "Segmentation paint": Job(then(CLASSES, afresh(saved("png", paint=True)))),
    "Segmentation from_labels": Job(from_labels),
    "Segmentation to_array": Job(then(CELLS, afresh(ik.Segmentation.to_array))),
    "Segmentation table": Job(
        then(CELLS, afresh(ik.Segmentation.table)), on_labels(CELLS, regionprops)
    ),
    "Segmentation overlay": Job(OVERLAY, on_labels(CELLS, mark_boundaries)),
    **{
        f"Picture {format}": Job(
            then(OVERLAY, saved(format)), pillow_save(as_picture, OVERLAY, format)
        )
        for format in ("png", "jpeg", "webp", "tiff")
    },
    **{f"Foreground {f}": Job(then(SUBJECT, saved(f))) for f in formats.MASK_FORMATS},
    "Foreground cutout": Job(then(SUBJECT, afresh(ik.Foreground.cutout))),
    "Foreground fill": Job(then(SUBJECT, afresh(lambda mask: mask.cutout("white", crop=8)))),
    "Foreground canvas": Job(
        then(SUBJECT, afresh(lambda mask: mask.cutout("white", size=(800, 800), shadow=True)))
    ),
    "Foreground overlay": Job(then(SUBJECT, ik.Foreground.overlay)),
    "Foreground largest": Job(then(SUBJECT, ik.Foreground.largest)),
    "Foreground table": Job(then(MARKS, afresh(ik.Foreground.table)), split_and_measured, True),
    "Foreground cells json": Job(then(MARKS, saved("json"))),
    "Foreground ink cutout": Job(
        then(task(ik.foreground, scene="document"), afresh(lambda ink: ink.cutout("white")))
    ),
    **{
        f"Palette {f}": Job(then(task(ik.extract_palette), saved(f)))
        for f in formats.PALETTE_FORMATS
    },
    **{f"transforms {name}": Job(transform(name)) for name in ik.transforms.__all__},
    "transforms palette": Job(
        transform("Quantize", palette=WEB_PALETTE), pillow_quantize(palette=WEB_COLORS, dither=0)
    ),
    "batch 8 images": Job(
        lambda given: lambda: list(ik.batch.map(ik.quantize, [given.array] * 8, **given.reading))
    ),
    **{f"algorithm quantize {a}": Job(task(ik.quantize, 16, algorithm=a)) for a in ALGORITHMS},
    **{f"algorithm segment {a}": Job(task(ik.segment, 5, algorithm=a)) for a in ALGORITHMS},
    **{f"init {init}": Job(task(ik.quantize, 16, init=init)) for init in INITS},
}
