"""Reading palette and model files within a size limit."""

import json
from io import SEEK_END
from typing import IO, Any

from imgkmeans.errors import InputError

# Parsed, a JSON value takes far more memory than its text, so their number has a limit too.
_BYTES_PER_VALUE = 16


def read_limited(stream: IO[bytes], most_bytes: int) -> bytes:
    """Return all of a file's bytes, or refuse it unread."""
    _check_size(stream.seek(0, SEEK_END), most_bytes)
    stream.seek(0)
    data = stream.read(most_bytes + 1)  # a device has no size
    _check_size(len(data), most_bytes)
    return data


def as_text(data: bytes) -> str:
    """Decode UTF-8, -16 or -32."""
    return data.decode(json.detect_encoding(data), "replace")


def check_json(data: bytes, most_bytes: int) -> None:
    """Refuse JSON that is too long or has too many values."""
    _check_size(len(data), most_bytes)
    if sum(map(data.count, b",[{")) > (most := most_bytes // _BYTES_PER_VALUE):
        raise InputError(f"it has more than the limit of {most:,} values; use a smaller one.")


def parse_json(text: str, **options: Any) -> Any:
    """Return the data in JSON, or say where it breaks."""
    try:
        return json.loads(text, **options)
    except json.JSONDecodeError as error:
        raise InputError(f"its JSON breaks on line {error.lineno}; correct it there.") from None
    except (RecursionError, ValueError):
        raise InputError("its JSON nests too deeply or has a huge number; correct it.") from None


def _check_size(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise InputError(f"it is over the limit of {most_bytes // 10**6} MB; use a smaller one.")
