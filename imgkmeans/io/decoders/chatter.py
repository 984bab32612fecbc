"""Keeping the decoders' log messages from the user, without silencing them for the host."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_heard: ContextVar[list[str] | None] = ContextVar("heard", default=None)


@contextmanager
def quietly() -> Iterator[list[str]]:
    """Collect what the decoding libraries log on this thread instead of showing it."""
    messages: list[str] = []
    token = _heard.set(messages)
    try:
        yield messages
    finally:
        _heard.reset(token)


def _is_for_host(record: logging.LogRecord) -> bool:
    messages = _heard.get()
    if messages is not None:
        messages.append(record.getMessage())
    return messages is None


for _library in "imagecodecs", "tifffile":
    logging.getLogger(_library).addFilter(_is_for_host)
