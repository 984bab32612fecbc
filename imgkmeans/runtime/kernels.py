"""The ``@kernel`` decorator: Numba functions that later runs load without importing Numba.

A kernel takes C-contiguous arrays, numbers, ``None``, `Fixed` numbers, other kernels, and plain
or named tuples of these. It returns a number or nothing, and runs without the GIL. It never
allocates: the caller passes outputs, scratch space and random numbers. It is compiled on its first
call with each combination of dtypes and dimensions.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from imgkmeans.runtime import builds
from imgkmeans.runtime.definitions import Definition, Native, flatten, signature_of

Function = TypeVar("Function", bound=Callable[..., Any])

# Once it has freed a block this large, glibc reuses smaller ones instead of returning them to the
# system. The page faults of fresh scratch space are otherwise a tenth of a small photo's time.
bytes(16 << 20)


class Kernel(Definition):
    """A function that runs as machine code, from Python or from another kernel."""

    def __init__(self, function: Callable[..., Any], *, always_inline: bool = False) -> None:
        super().__init__(function, always_inline=always_inline)
        self._builds: dict[tuple[Any, ...], Native] = {}  # by the marks of the arguments
        self._bound: dict[tuple[Any, ...], dict] = {}  # the same, for each kind of `bind`

    def __call__(self, *arguments: Any) -> Any:
        words: list[int] = []
        marks: list[Any] = []
        flatten(arguments, words, marks)
        if (native := self._builds.get(key := tuple(marks))) is None:
            native = self._builds[key] = builds.build(self, signature_of(marks))
        return native(arguments, words)


def bind(function: Callable[..., Any], *leading: Any) -> Callable[..., Any]:
    """Like `functools.partial` for a kernel, but the arguments are looked at only once.

    Passing a named tuple of many arrays otherwise takes longer than a small image's work.
    """
    assert isinstance(function, Kernel)
    leading_words: list[int] = []
    leading_marks: list[Any] = []
    flatten(leading, leading_words, leading_marks)
    natives = function._bound.setdefault(tuple(leading_marks), {})

    def bound(*arguments: Any) -> Any:
        words = leading_words.copy()
        marks: list[Any] = []
        flatten(arguments, words, marks)
        if (native := natives.get(key := tuple(marks))) is None:
            native = natives[key] = builds.build(function, signature_of(leading_marks + marks))
        return native(leading + arguments, words)

    return bound


def kernel(function: Function) -> Function:
    """Make a kernel of a function."""
    return cast(Function, Kernel(function))


def inline(function: Function) -> Function:
    """Make a kernel that is always merged into the kernels that call it."""
    return cast(Function, Kernel(function, always_inline=True))
