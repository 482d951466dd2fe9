"""Rich results: an object by each MIME type that it offers."""

import sys

from .channel import RESULT, channel, utf8
from .libraries import plotly_bundle

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PLAIN = (int, float, bool, complex, str, bytes, type(None))
METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "image/svg+xml": "_repr_svg_",
    "text/latex": "_repr_latex_",
    "application/json": "_repr_json_",
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
}


def show(objects: "tuple[object, ...]", raw: bool = False) -> None:
    for item in objects:
        if channel.is_in_worker():  # a forked worker, whose frames could land amid the parent's
            print(repr(item))
        elif type(item) in PLAIN:
            channel.send(RESULT, b"text/plain", utf8(text_of(item)))
        else:
            from .aside import Diverted

            # What matplotlib warns of as it draws, such as a missing glyph, is the cell's to hear.
            picture = picture_of(item) if "matplotlib.figure" in sys.modules else {}
            with Diverted("stdout"), Diverted("stderr"):
                fields, bundle = [], item if raw and isinstance(item, dict) else bundle_of(item)
                for mime, value in {**bundle, **picture}.items():
                    data = attempt(encode, mime, value)
                    if data is not None:
                        fields += [utf8(mime), data]
            if fields:
                channel.send(RESULT, *fields)


def attempt(function: "Any", *arguments: object) -> "Any":
    """None if it fails: showing an object must not change how the cell ends."""
    try:
        return function(*arguments)
    except KeyboardInterrupt:
        raise
    except BaseException:
        return None


def text_of(item: object) -> str:
    text: str | None = attempt(repr, item)
    return f"<{type(item).__name__} object, whose repr failed>" if text is None else text


def offered(item: object, method: str, **options: None) -> "Any":
    # Asking the class keeps out mocks and proxies, which have every attribute.
    value = getattr(item, method)(**options) if hasattr(type(item), method) else None
    return value[0] if type(value) is tuple and len(value) == 2 else value  # the second is metadata


def bundle_of(item: object) -> "dict[str, object]":
    plotly = sys.modules.get("plotly.basedatatypes")
    if plotly and (figure := attempt(lambda: isinstance(item, plotly.BaseFigure) and plotly_bundle(item))):
        return dict(figure)
    bundle: dict[str, object] = {"text/plain": text_of(item)}
    own = attempt(lambda: dict(offered(item, "_repr_mimebundle_", include=None, exclude=None)))
    bundle.update(own or attempt(lambda: dict(offered(item, "_repr_mimebundle_"))) or {})
    for mime, method in METHODS.items():
        if mime not in bundle:
            bundle[mime] = attempt(offered, item, method)
    return bundle


def picture_of(item: object) -> "dict[str, object]":
    from .figures import figure_of, figure_png

    return figure_png(item) if attempt(figure_of, item) else {}


def encode(mime: str, value: "Any") -> "bytes | None":
    if value is None:
        return None
    if mime == "application/pdf" or (mime.startswith("image/") and mime != "image/svg+xml"):
        from .images import fit_image

        return fit_image(mime, value)
    if mime.endswith(("/json", "+json")):
        from .aside import Unshadowed

        with Unshadowed():
            import json

            if isinstance(value, str) and attempt(lambda: [json.loads(value)]):
                return utf8(value)
            return utf8(json.dumps(value))
    return utf8(value.decode("utf-8", "replace") if isinstance(value, bytes) else value)
