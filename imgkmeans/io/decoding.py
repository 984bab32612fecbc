"""From a file, a Pillow image or an array to a `Source`."""

from io import BytesIO
from os import SEEK_END, PathLike
from typing import IO, TYPE_CHECKING, Any, TypeAlias, Union

from numpy.typing import ArrayLike

from imgkmeans.errors import FileError
from imgkmeans.io.channels import with_inferred_channels
from imgkmeans.io.codec import Request, as_decoding_errors, interruptible
from imgkmeans.io.files import file_name, is_file, is_pillow_image, opened
from imgkmeans.io.formats import FORMATS, module_for, sniff
from imgkmeans.io.source import Source
from imgkmeans.io.tiles import is_chunked

if TYPE_CHECKING:
    from PIL.Image import Image

ImageLike: TypeAlias = Union[str, PathLike[str], IO[bytes], "Image", ArrayLike, Source]


def decode(image: Any, request: Request) -> Source:
    """Read a file, a Pillow image or an array, and find out what its channels mean."""
    if is_pillow_image(image):  # its mode leaves no doubt about the channels
        with as_decoding_errors(request.name, "Pillow"):
            return _decode_pillow_image(image, request)
    if is_file(image):
        with opened(image) as stream:
            source = _decode_file(stream, request._replace(name=file_name(image)))
    elif is_chunked(image):
        from imgkmeans.io.tiles.arrays import read_whole

        source = read_whole(image, request)
    else:
        source = request.array_source(image)
    return with_inferred_channels(source)


def _decode_pillow_image(image: Any, request: Request) -> Source:
    from imgkmeans.io.formats.pillow import from_pillow

    position = image.tell()
    is_animated_gif = image.format == "GIF" and getattr(image, "is_animated", False)
    if not is_animated_gif or (position and request.frame is None):
        return from_pillow(image, request)
    # Pillow loses transparency after an opaque first frame, so the frames come from the file.
    image.seek(0 if position else 1)  # it lets go of `fp` whenever it has loaded a frame
    image.fp.seek(0)
    data = image.fp.read()
    image.seek(position)
    return module_for("gif").decode(BytesIO(data), request)


def _decode_file(stream: IO[bytes], request: Request) -> Source:
    format = sniff(stream)
    if format is None:
        state = "is not an image in a known format" if stream.read(1) else "is empty"
        known = ", ".join(map(str.upper, FORMATS))
        raise FileError(f"{request.name} {state}; give one of {known}.")
    decoder = module_for(format)

    def run() -> Source:
        with as_decoding_errors(request.name, format.upper()):
            stream.seek(0)
            return decoder.decode(stream, request._replace(format=format))

    return interruptible(run, stream.seek(0, SEEK_END))
