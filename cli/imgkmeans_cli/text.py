"""Words and numbers for people to read."""

import re

# Control codes, marks that reorder text, and the stand-ins for a file name's undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out whatever in a file's name a terminal would obey instead of showing."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def file_size(size: float) -> str:
    """Bytes, such as "466 kB"."""
    for unit in "B", "kB", "MB", "GB":
        if size < 999.5 or unit == "GB":
            break
        size /= 1000
    return f"{size:.1f} {unit}" if size < 100 and unit != "B" else f"{size:.0f} {unit}"


def duration(seconds: float) -> str:
    """A time, such as "0.25 s" or "3 min 20 s"."""
    if seconds < 60:
        return f"{seconds:.{2 if seconds < 1 else 1 if seconds < 10 else 0}f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1,200 images"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
