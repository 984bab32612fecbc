"""What the package raises. Each message gives the cause and the remedy in one sentence."""

from numbers import Integral, Real
from typing import Any, get_args

Size = int | tuple[int, int]
"""The most pixels along the longer side, or exactly a width and a height."""

_LONGEST_SIDE = 20_000  # of an exact size, which may enlarge a picture


class Error(Exception):
    """Base of every error that bad input causes."""


class OptionError(Error, ValueError):
    """An option, or a combination of options, makes no sense."""


class InputError(Error, ValueError):
    """The pixels, points or palette cannot be used for this job."""


class TooLargeError(InputError):
    """An image has more pixels than the reader was told to take."""


class BudgetError(Error, ValueError):
    """No result meets the stated error or file size."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """There is no file at the path."""


class ExistingFileError(FileError, FileExistsError):
    """Writing would replace a file that was to be kept."""


class MissingExtraError(Error, ImportError):
    """An optional part of the package is not installed."""


class SetupError(Error):
    """This machine or installation cannot do the job on any image, so a run over many ends."""


class WeightsError(SetupError, FileError):
    """A pretrained network's weights cannot be had, or are damaged."""


def brief(error: BaseException) -> str:
    """Another library's error, short enough to be quoted within a sentence."""
    return " ".join(str(error).split()).rstrip(".")[:120] or type(error).__name__


def check_choice(name: str, value: object, choices: Any) -> None:
    """Refuse a value that is not among the choices: a ``Literal``, or a collection of names."""
    choices = get_args(choices) or choices
    if not isinstance(value, str) or value not in choices:
        raise OptionError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def check_integer(name: str, value: object, least: int, most: int | None = None) -> int:
    """Return the value as an int if it is a whole number within the bounds."""
    return int(_within(name, value, Integral, "a whole number", least, most))


def check_number(name: str, value: object, least: float, most: float | None = None) -> float:
    """Return the value as a float if it is a finite number within the bounds."""
    return float(_within(name, value, Real, "a number", least, most))


def check_size(size: Any) -> Size:
    """Return a longer side, or a width and a height, as plain integers."""
    if not isinstance(size, tuple | list):
        return check_integer("size", size, 1)
    if len(size) != 2:
        raise OptionError(f"size must be a longer side, or (width, height), not {size!r}.")
    width, height = (check_integer("size", side, 1, _LONGEST_SIDE) for side in size)
    return width, height


def _within(
    name: str, value: object, kind: Any, noun: str, least: float, most: float | None
) -> float:
    if isinstance(value, kind) and not isinstance(value, bool):
        number = int(value) if isinstance(value, Integral) else float(value)
        if least <= number < float("inf") and (most is None or number <= most):
            return number
    bounds = f"of at least {least:,}" if most is None else f"from {least:,} to {most:,}"
    raise OptionError(f"{name} must be {noun} {bounds}, not {value!r}.")
