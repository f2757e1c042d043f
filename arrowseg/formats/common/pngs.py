"""Saving exported maps as PNG files."""

import io
from typing import Any

from numpy.typing import NDArray
from PIL import Image

from arrowseg.io.outputs.folder import OutputFolder


def write_png(folder: OutputFolder, name: str, pixels: NDArray[Any]) -> None:
    """Save uint8 or uint16 grey, or uint8 colour."""
    folder.write(name, png_bytes(pixels))


def png_bytes(pixels: NDArray[Any], *, palette: bytes | None = None) -> bytes:
    stream, image = io.BytesIO(), Image.fromarray(pixels)
    if palette:
        image.putpalette(palette)
    image.save(stream, format="PNG", compress_level=3)
    return stream.getvalue()
