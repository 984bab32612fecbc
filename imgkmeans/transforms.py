"""The tasks as picklable callables, for torchvision, albumentations, data loaders and plain loops.

Each takes a Pillow image, an array or a PyTorch tensor and returns the same type in the same
layout. A tensor has its channels first, and each image of a batch is taken alone. Further
arguments, such as boxes and masks, are returned after it unchanged. The options are those of the
function of the same name, and are checked when the transform is made.
"""

import sys
from collections.abc import Mapping
from inspect import signature
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import imgkmeans as ik
from imgkmeans.errors import OptionError, Size, check_choice, check_size
from imgkmeans.io.codec import as_decoding_errors
from imgkmeans.io.files import is_pillow_image
from imgkmeans.io.formats.exif import read_exif
from imgkmeans.io.reading import request_for
from imgkmeans.quantization.api import quantized_array
from imgkmeans.quantization.palette import as_palette, mapper_of
from imgkmeans.quantization.pipeline import Pipeline
from imgkmeans.runtime import map_tasks

__all__ = ["Foreground", "Quantize", "Regions", "Segment", "Superpixels"]

Output = Literal["labels", "colors"]


class _Transform:
    """Holds a task's options, and carries images to and from arrays."""

    _task: str
    _gives_colors = False  # an image like the input, as against a map of it

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        if unknown := keywords.keys() - signature(getattr(ik, self._task)).parameters.keys():
            raise OptionError(f"ik.{self._task} has no option {min(unknown)}; check its spelling.")
        self._arguments, self._keywords = arguments, keywords
        self._shown = dict(keywords)  # with the options that only the transform has
        self._options: dict[str, Any] = {"array": self._checked(keywords)}  # by the kind of input

    def __call__(self, image: Any, *others: Any, **ignored: Any) -> Any:
        if others:
            return self._beside_targets(image), *others
        if isinstance(image, Mapping) and "image" in image:
            return {**image, "image": self._beside_targets(image["image"])}
        if _is_tensor(image):
            return self._on_tensor(image)
        if is_pillow_image(image):
            still = _as_stored(image, self._keywords.get("frame"))
            return _to_pillow(self._run(still, "pillow"), image)
        return self._run(image, "array")

    def __repr__(self) -> str:
        options = (f"{name}={value!r}" for name, value in self._shown.items())
        return f"{type(self).__name__}({', '.join([*map(repr, self._arguments), *options])})"

    def _checked(self, keywords: dict[str, Any]) -> Any:
        """The task's options. A wrong one is refused here, not later in a data loader's worker."""
        task = getattr(ik, self._task).__wrapped__
        options = task.__annotations__["options"](*self._arguments, **keywords)
        request_for(**{name: value for name, value in options.reading.items() if name != "mask"})
        return options

    def _keywords_for(self, kind: str) -> dict[str, Any]:
        if kind == "pillow":
            return {name: _as_stored(v) for name, v in self._keywords.items() if name != "frame"}
        return {"channel_axis": 0 if kind == "channels first" else None} | self._keywords

    def _run(self, image: Any, kind: str) -> NDArray:
        if kind not in self._options:
            self._options[kind] = self._checked(self._keywords_for(kind))
        return self._apply(image, self._options[kind])

    def _apply(self, image: Any, options: Any) -> NDArray:
        result = getattr(ik, self._task).__wrapped__(image, options)
        return result.to_array() if self._gives_colors else result.labels

    def _beside_targets(self, image: Any) -> Any:
        if self._shown.get("size") is not None:
            raise OptionError(
                "With size, the image would no longer match its boxes and masks; leave size out, "
                "and resize them together in an earlier step."
            )
        return self(image)

    def _on_tensor(self, tensor: Any) -> Any:
        torch = sys.modules["torch"]
        plain = tensor.as_subclass(torch.Tensor)
        array = (plain.float() if plain.dtype == torch.bfloat16 else plain).numpy(force=True)
        result = torch.from_numpy(self._on_channels_first(array))
        if self._gives_colors:
            return result.to(tensor.device, tensor.dtype).as_subclass(type(tensor))
        # PyTorch's losses and indexing want labels of 64 bits.
        return result.to(tensor.device, torch.bool if result.dtype == torch.bool else torch.int64)

    def _on_channels_first(self, array: NDArray) -> NDArray:
        if array.ndim > 3 and array.size and "channel_axis" not in self._keywords:
            return np.stack(map_tasks(self._on_channels_first, array))
        return self._run(array, "channels first" if array.ndim == 3 else "no channels")


class Quantize(_Transform):
    """Reduce an image to a few colours, its own or those of a ``palette``.

    Examples
    --------
    >>> ik.transforms.Quantize(16)(ik.read_image("coffee.png")).shape
    (400, 600, 3)
    """

    _task = "quantize"
    _gives_colors = True

    def __init__(self, *arguments: Any, palette: Any = None, **options: Any) -> None:
        # One Palette keeps its search tables for every kind of input.
        given = {} if palette is None else {"palette": as_palette(palette)}
        super().__init__(*arguments, **given, **options)
        pipeline = self._options["array"].settled(Pipeline.of)
        if pipeline.palette is not None and not pipeline.dither:
            mapper_of(pipeline.palette, pipeline.params.space_name, True).expect_many_images()

    def _apply(self, image: Any, options: Any) -> NDArray:
        return quantized_array(image, options)


class _Labeling(_Transform):
    def __init__(self, *arguments: Any, output: Output = "labels", **options: Any) -> None:
        check_choice("output", output, Output)
        super().__init__(*arguments, **options)
        if output == "colors":
            self._gives_colors, self._shown["output"] = True, output


class Segment(_Labeling):
    """Give each pixel's class, or with ``output="colors"`` its class's mean colour."""

    _task = "segment"

    def __init__(self, *arguments: Any, **options: Any) -> None:
        if not isinstance(options.get("model"), ik.Segmenter | None):
            options["model"] = ik.Segmenter.load(options["model"])
        super().__init__(*arguments, **options)


class Superpixels(_Labeling):
    """Give each pixel's superpixel, or with ``output="colors"`` that one's mean colour."""

    _task = "superpixels"


class Regions(_Labeling):
    """Give each pixel's region, or with ``output="colors"`` its region's mean colour."""

    _task = "regions"


class Foreground(_Transform):
    """Give the foreground's boolean mask, at any ``size`` as `Foreground.cutout` frames it."""

    _task = "foreground"

    def __init__(self, *arguments: Any, size: Size | None = None, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if size is not None:
            self._shown["size"] = check_size(size)

    def _apply(self, image: Any, options: Any) -> NDArray:
        result = getattr(ik, self._task).__wrapped__(image, options)
        return result._sized_mask(self._shown.get("size"))[0]


def _is_tensor(image: Any) -> bool:
    return isinstance(image, getattr(sys.modules.get("torch"), "Tensor", ()))


def _as_stored(image: Any, frame: int | None = None) -> Any:
    """A Pillow image as other transforms see it: one frame, not turned by its EXIF."""
    if not is_pillow_image(image):
        return image
    position = image.tell()
    if frame is not None:
        image.seek(request_for(frame=frame).frames(getattr(image, "n_frames", 1))[0])
    with as_decoding_errors("the image", "Pillow"):
        still = image.copy()
    image.seek(position)
    still.info.pop("exif", None)
    return still


def _to_pillow(array: NDArray, original: Any) -> Any:
    """The result keeps the orientation, so that a later step can still turn it upright."""
    from PIL import ExifTags, Image

    image = Image.fromarray(array)
    if (orientation := read_exif(original.info.get("exif") or b"").orientation) != 1:
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        image.info["exif"] = exif.tobytes()
    return image
