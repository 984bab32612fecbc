"""The small pictures that a slide scanner stores beside the slide."""

import re

_ASSOCIATED = re.compile(r"(thumbnail|label|macro|overview|map|probability)( image)?", re.I)


def is_associated_image(name: str) -> bool:
    """Whether an image's name is that of a slide's thumbnail, label or macro photo."""
    return _ASSOCIATED.fullmatch(name) is not None
