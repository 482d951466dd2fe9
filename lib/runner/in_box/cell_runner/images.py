"""Binary results, kept within the caller's pixel limit."""

import _io

from .aside import Unshadowed
from .cell import cell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def fit_image(mime: str, value: "Any") -> bytes:
    if isinstance(value, str):  # Jupyter's convention
        with Unshadowed():
            import binascii
        value = binascii.a2b_base64(value)
    data, pixels = bytes(memoryview(value)), cell.pixels
    if not pixels or mime not in ("image/png", "image/jpeg"):
        return data
    if data[12:16] == b"IHDR" and max(data[16:20], data[20:24]) <= pixels.to_bytes(4, "big"):
        return data
    try:
        with Unshadowed():
            return shrink(data, mime[6:], pixels)
    except Exception:  # no Pillow, or no image that it can read
        return data


def shrink(data: bytes, form: str, pixels: int) -> bytes:
    image = __import__("PIL.Image").Image.open(_io.BytesIO(data))
    if max(image.size) <= pixels:
        return data
    image.thumbnail((pixels, pixels))
    smaller = _io.BytesIO()
    image.save(smaller, form)
    return smaller.getvalue()
