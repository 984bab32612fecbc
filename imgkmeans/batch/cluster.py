"""Handing images to a Dask cluster, which schedules them and repeats what a worker lost."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from imgkmeans.errors import FileError, OptionError
from imgkmeans.io.chunks import require_dask

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 10
RECOUNT_SECONDS = 2  # how soon workers that join get work, against a round trip to the scheduler


@contextmanager
def connect(address: str) -> Iterator["Client"]:
    """A client of the scheduler at this address."""
    require_dask("A cluster")
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except ValueError:
        raise OptionError(f"{address} is no scheduler's address; give tcp://HOST:PORT.") from None
    except OSError:
        raise FileError(
            f"No scheduler answers at {address}; start it with dask scheduler."
        ) from None
    with client:
        yield client


class Spread:
    """Submits one function, image after image."""

    def __init__(self, client: "Client", call: Callable[[Any], Any]) -> None:
        self._client = client
        # As a task of its own, a function that holds a palette or mask is sent once, and is made
        # again if its worker dies.
        self._call = client.submit(_Constant(call), pure=False)
        self._workers, self._recount = 1, 0.0

    def submit(self, image: Any) -> Any:
        """Start on an image, and return the future."""
        return self._client.submit(_apply, self._call, _Constant(image), pure=False)

    def workers(self) -> int:
        """How many images the cluster works on at once."""
        if time.monotonic() > self._recount:
            self._workers = max(1, sum(self._client.nthreads().values()))
            self._recount = time.monotonic() + RECOUNT_SECONDS
        return self._workers


class _Constant:
    """Keeps Dask from searching a value for tasks, and from rebuilding its tuples."""

    __name__ = "imgkmeans-job"

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return self.value


def _apply(call: Callable[[Any], Any], image: _Constant) -> Any:
    return call(image())
