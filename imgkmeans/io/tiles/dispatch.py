"""The tasks on images beyond memory: summarise each tile, merge, fit once, label each tile.

They call the same stages as the tasks do in memory, so the results are equal.
"""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any, TypeVar, cast

from imgkmeans.io.reading import ReadOptions
from imgkmeans.io.tiles import is_chunked, require_dask

Task = TypeVar("Task", bound=Callable[..., Any])


def also_in_chunks(task: Task) -> Task:
    """Hand Dask and Zarr arrays to the task's namesake in this package."""

    @wraps(task)
    def either(image: Any, *arguments: Any, **options: Any) -> Any:
        if not is_chunked(image):
            return task(image, *arguments, **options)
        require_dask("An array in chunks")
        in_chunks = getattr(
            import_module(task.__module__.replace(".api", ".chunked")), task.__name__
        )
        return in_chunks(task, image, *arguments, **options)

    return cast(Task, either)


def take_reading(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the reading options from a task's keywords, and return them."""
    return {name: options.pop(name) for name in ReadOptions.__annotations__ if name in options}
