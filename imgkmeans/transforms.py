"""The tasks as picklable callables, for torchvision's ``Compose``, data loaders and plain loops.

Each takes a Pillow image, an array or a PyTorch tensor and returns the same type in the same
layout. A tensor has its channels first, and each image of a batch is taken alone. The arguments are
those of the function of the same name, and are checked when the transform is made.
"""

import sys
from collections.abc import Callable
from dataclasses import fields
from inspect import signature
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import imgkmeans as ik
from imgkmeans.errors import OptionError, Size, check_choice, check_size
from imgkmeans.io.codec import as_decoding_errors
from imgkmeans.io.files import is_pillow_image
from imgkmeans.io.formats.exif import read_exif
from imgkmeans.io.reading import ReadOptions, request_for
from imgkmeans.masks.options import ForegroundOptions
from imgkmeans.quantization.options import QuantizeOptions
from imgkmeans.quantization.palette import as_palette
from imgkmeans.quantization.pipeline import Pipeline
from imgkmeans.quantization.prepared import Preparation
from imgkmeans.segmentation.options import RegionOptions, SegmentOptions, SuperpixelOptions

__all__ = ["Foreground", "Quantize", "Regions", "Segment", "Superpixels"]

Output = Literal["labels", "colors"]

_READING = ReadOptions.__annotations__.keys() - {"mask"}  # those that need no image to be checked


class _Transform:
    """Holds a task's arguments, and carries images to and from arrays."""

    _task: str
    _options_type: type

    def __init__(self, *arguments: Any, **options: Any) -> None:
        function = signature(self._function)
        if unknown := options.keys() - {*function.parameters, *ReadOptions.__annotations__}:
            raise OptionError(f"ik.{self._task} has no option {min(unknown)}; check its spelling.")
        self._arguments, self._options = arguments, options
        named = function.bind(None, *arguments, **options).arguments
        request_for(**{name: options[name] for name in options.keys() & _READING})
        # An option that is passed as its default of None counts as left out.
        given = {
            name: named[name]
            for name in named.keys() & {field.name for field in fields(self._options_type)}
            if named[name] is not None or function.parameters[name].default is not None
        }
        self._check(given)

    def __call__(self, image: Any) -> Any:
        if isinstance(image, getattr(sys.modules.get("torch"), "Tensor", ())):
            return self._on_tensor(image)
        if not is_pillow_image(image):
            return self._run(image)
        options = {name: _as_stored(value) for name, value in self._options.items()}
        still = _as_stored(image, options.pop("frame", None))
        return _to_pillow(self._extract(self._function(still, *self._arguments, **options)), image)

    def __repr__(self) -> str:
        options = (f"{name}={value!r}" for name, value in self._keywords.items())
        return f"{type(self).__name__}({', '.join([*map(repr, self._arguments), *options])})"

    @property
    def _gives_colors(self) -> bool:
        """Whether the result is an image like the input, rather than a map of it."""
        raise NotImplementedError

    @property
    def _keywords(self) -> dict[str, Any]:
        return self._options

    @property
    def _function(self) -> Callable[..., Any]:
        return getattr(ik, self._task)

    def _check(self, given: dict[str, Any]) -> None:
        """Refuse a wrong option here, and not later in a data loader's worker."""
        self._options_type(**given)

    def _extract(self, result: Any) -> NDArray:
        return result.to_array() if self._gives_colors else result.labels

    def _run(self, image: Any, **layout: Any) -> NDArray:
        return self._extract(self._function(image, *self._arguments, **layout | self._options))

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
        if array.ndim > 3 and "channel_axis" not in self._options:
            return np.stack([self._on_channels_first(each) for each in array])
        return self._run(array, channel_axis=0 if array.ndim == 3 else None)


class Quantize(_Transform):
    """Reduce an image to a few colours, its own or those of a ``palette``.

    Examples
    --------
    >>> ik.transforms.Quantize(16)(ik.read_image("coffee.png")).shape
    (400, 600, 3)
    """

    _task = "quantize"
    _options_type = QuantizeOptions
    _gives_colors = True

    def __init__(self, *arguments: Any, palette: Any = None, **options: Any) -> None:
        # A Palette keeps its search tables from one image to the next.
        given = {} if palette is None else {"palette": as_palette(palette)}
        super().__init__(*arguments, **given, **options)

    def _check(self, given: dict[str, Any]) -> None:
        options = QuantizeOptions(**given)
        Preparation.of(options, Pipeline.of(options).palette)  # these also read the colours


class _Labeling(_Transform):
    def __init__(self, *arguments: Any, output: Output = "labels", **options: Any) -> None:
        check_choice("output", output, Output)
        super().__init__(*arguments, **options)
        self._output = output

    @property
    def _gives_colors(self) -> bool:
        return self._output == "colors"

    @property
    def _keywords(self) -> dict[str, Any]:
        return self._options | ({"output": "colors"} if self._gives_colors else {})


class Segment(_Labeling):
    """Give each pixel's class, or with ``output="colors"`` its class's mean colour."""

    _task = "segment"
    _options_type = SegmentOptions

    def __init__(self, *arguments: Any, **options: Any) -> None:
        if not isinstance(options.get("model"), ik.Segmenter | None):
            options["model"] = ik.Segmenter.load(options["model"])
        super().__init__(*arguments, **options)

    def _check(self, given: dict[str, Any]) -> None:
        if (model := self._options.get("model")) is not None:
            model.settings.refuse_changes(**given)
        elif self._options.get("hints") is not None:
            SegmentOptions(**given).check_for_hints(given.get("classes"))
        else:
            super()._check(given)


class Superpixels(_Labeling):
    """Give each pixel's superpixel, or with ``output="colors"`` that one's mean colour."""

    _task = "superpixels"
    _options_type = SuperpixelOptions


class Regions(_Labeling):
    """Give each pixel's region, or with ``output="colors"`` its region's mean colour."""

    _task = "regions"
    _options_type = RegionOptions


class Foreground(_Transform):
    """Give the foreground's boolean mask, at any ``size`` as `Foreground.cutout` frames it."""

    _task = "foreground"
    _options_type = ForegroundOptions
    _gives_colors = False

    def __init__(self, *arguments: Any, size: Size | None = None, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._size = None if size is None else check_size(size)

    @property
    def _keywords(self) -> dict[str, Any]:
        return self._options | ({"size": self._size} if self._size else {})

    def _extract(self, result: Any) -> NDArray:
        return result._sized_mask(self._size)[0]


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
