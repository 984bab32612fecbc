"""What a run stores of its options and images, by which a later one knows that it resumes it."""

import hashlib
import io
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from imgkmeans_cli.options import Settings

HEAD = 1 << 16  # bytes that, with its name and size, tell an image from others


def recorded_options(call: Callable[..., Any], settings: Settings) -> dict[str, Any]:
    """The options bound to a job or a fit, and the shared ones that change its result, as JSON."""
    bound = getattr(call, "keywords", {})
    given = {name: value for name, value in bound.items() if value is not None}
    given |= {**settings.reading, "seed": settings.seed}
    given.pop("max_pixels", None)
    return json.loads(json.dumps(given, default=_plain))


def differing_options(stored: dict[str, Any], options: dict[str, Any]) -> str:
    """Those that differ, as they are typed; empty if none does."""
    names = sorted(stored.keys() | options.keys())
    # As text, since NaN is unequal to itself, and None is a channel axis.
    changed = (name for name in names if repr(stored.get(name, ())) != repr(options.get(name, ())))
    return ", ".join(f"--{name.replace('_', '-')}" for name in changed)


def fingerprint(image: str) -> str:
    """A short code for an image file that outlasts moving its folder."""
    path = Path(image)
    data = ascii(path.name).encode()
    with suppress(OSError):  # a bad file is named when its own turn comes
        if path.is_file():
            with path.open("rb") as file:
                data += b"%d" % path.stat().st_size + file.read(HEAD)
    return _digest(data)


def _plain(value: Any) -> Any:
    if isinstance(value, Path):
        return _digest(value.read_bytes()) if value.is_file() else value.name
    if hasattr(value, "save"):
        value.save(file := io.BytesIO())
        return _digest(file.getvalue())
    return value.tolist() if hasattr(value, "tolist") else repr(value)


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=6).hexdigest()
