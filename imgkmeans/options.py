"""How a task's options are stated: once, as the fields of a frozen dataclass.

`takes` gives the public function its signature from those fields. A transform makes the dataclass
once for all its images, and a command reads its types and defaults. Nothing here needs NumPy.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache, wraps
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, Self, TypeVar

if TYPE_CHECKING:
    from imgkmeans.io.decoding import ImageLike
    from imgkmeans.runtime import Progress

Fields = ParamSpec("Fields")
Options = TypeVar("Options")
Subject = TypeVar("Subject")
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Reading:
    """How to take an image.

    Other Parameters
    ----------------
    channel_axis : int, None or "auto", default "auto"
        Where an array's channels are. By default a 2-D array is grey, a last axis of at most 4
        holds channels, and anything else is an error. None makes a 3-D array a volume. Files
        follow their own axes.
    channel_order : {"rgb", "bgr"}, default "rgb"
        The order of your arrays: "bgr" turns an OpenCV array into RGB, and a file into BGR.
    frame : int, optional
        One frame or page, counted from 0. By default all are read.
    max_pixels : int, default 500 million
        A file with more pixels, over all frames read, is refused from its header.
    mask : array-like or image, optional
        Zero for pixels that a task should leave out.
    nodata : float, optional
        Tasks leave out a pixel that has this value in any measured band, or in all of its colour
        channels. NaN always counts as missing.
    """

    channel_axis: int | Literal["auto"] | None = "auto"
    channel_order: Literal["rgb", "bgr"] = "rgb"
    frame: int | None = None
    max_pixels: int | None = None
    mask: "ImageLike | None" = None
    nodata: float | None = None

    @property
    def reading(self) -> Any:
        """The reading options that are not at their defaults, as keywords for `io.reading.load`."""
        return self.settled(_changed_reading)

    def settled(self, derive: Callable[[Self], Result]) -> Result:
        """What a function makes of these options. It is worked out once, for all images."""
        known = vars(self).setdefault("_settled", {})
        if derive not in known:
            known[derive] = derive(self)
        return known[derive]

    def _store(self, **checked: object) -> None:
        """Replace some of the frozen fields by their checked values, from ``__post_init__``."""
        vars(self).update(checked)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TaskOptions(Reading):
    """What every task on images takes."""

    progress: "Progress | None" = None


def takes(
    options_type: Callable[Fields, Options],
) -> Callable[
    [Callable[[Subject, Options], Result]], Callable[Concatenate[Subject, Fields], Result]
]:
    """Turn ``task(image, options)`` into a function of the image and the options' own fields.

    ``task.__wrapped__`` stays the function of ready-made options.
    """

    def decorate(task: Callable[[Subject, Options], Result]) -> Any:
        subject, _ = inspect.signature(task).parameters.values()
        options = sorted(inspect.signature(options_type).parameters.values(), key=_listing_order)

        def call(**given: Any) -> Result:
            return task(given.pop(subject.name), options_type(**given))  # type: ignore[call-arg]

        return published(task, [subject, *options], call)

    return decorate


def published(function: Callable, parameters: list[inspect.Parameter], call: Callable) -> Any:
    """A public function that takes these parameters, and passes those given to `call` by name.

    It has the name and docstring of `function`, with the reading options described in addition.
    """
    signature = inspect.signature(function).replace(parameters=parameters)

    @cache  # binding takes a twentieth of a small photo's time, so each form of call is bound once
    def positional_names(count: int, keywords: tuple[str, ...]) -> list[str]:
        try:
            signature.bind(*range(count), **dict.fromkeys(keywords))
        except TypeError as error:
            raise TypeError(f"{function.__name__}() {error}") from None
        return list(signature.parameters)[:count]

    @wraps(function)
    def public(*arguments: Any, **keywords: Any) -> Any:
        names = positional_names(len(arguments), tuple(keywords))
        return call(**dict(zip(names, arguments, strict=True)), **keywords)

    section = inspect.cleandoc(Reading.__doc__ or "").partition("\n\n")[2]
    before, heading, after = inspect.cleandoc(function.__doc__ or "").partition("\n\nReturns\n")
    public.__doc__ = f"{before}\n\n{section}{heading}{after}"
    vars(public)["__signature__"] = signature
    return public


def _changed_reading(options: Reading) -> dict[str, Any]:
    pairs = ((field, getattr(options, field.name)) for field in fields(Reading))
    return {field.name: value for field, value in pairs if value is not field.default}


def _listing_order(option: inspect.Parameter) -> tuple[int, bool, bool]:
    """A task's own options come before those that all tasks share."""
    return option.kind, hasattr(TaskOptions, option.name), hasattr(Reading, option.name)
