"""Libraries that expect what a box lacks. Most look for a notebook or a screen, and else show nothing."""

import os
import sys

from .cell import display

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def adapt_ipython(module: "Any") -> None:
    def show(*objects: object, display_id: object = None, **options: object) -> object:
        display(*objects, **options)
        return display_id and sys.modules["IPython.display"].DisplayHandle()

    # Its own would print a repr, and the codes that clear a terminal's line.
    if "display" in vars(module):
        module.display, module.clear_output = show, lambda wait=False: None


def adapt_pandas(pandas: "Any") -> None:
    """Outside a notebook it leaves out the columns that a terminal has no room for."""
    pandas.set_option("display.max_columns", 20)


def adapt_pillow(viewers: "Any") -> None:
    def show(image: "Any", *_: object, **__: object) -> bool:
        display(image if image.mode in ("1", "L", "LA", "P", "RGB", "RGBA") else image.convert("RGB"))
        return True

    viewers.show = show


def plotly_bundle(figure: "Any") -> "dict[str, object]":
    data = figure.to_json()
    return {
        "text/plain": 'A Plotly figure. Where kaleido is installed, show("png") gives a picture of it.',
        "text/html": figure.to_html(include_plotlyjs="cdn", full_html=False),
        "application/json": data,
        "application/vnd.plotly.v1+json": data,
    }


def adapt_plotly(renderers: "Any") -> None:
    pictures = {"png": "png", "jpg": "jpeg", "jpeg": "jpeg", "svg": "svg+xml"}

    def show(fig: "Any", renderer: "str | None" = None, validate: bool = True, **options: object) -> None:
        figure = __import__("plotly.graph_objects").graph_objects.Figure(fig) if type(fig) is dict else fig
        form = renderer or renderers.renderers.default
        if form in pictures:
            size = {key: options[key] for key in ("width", "height", "scale") if key in options}
            display({f"image/{pictures[form]}": figure.to_image(form, **size)}, raw=True)
        else:
            display(figure)

    renderers.show = show


def adapt_webbrowser(webbrowser: "Any") -> None:
    """Bokeh, folium and others show a page by writing a file for a browser."""
    open_as_usual = webbrowser.open

    def show(url: str, *arguments: object, **options: object) -> object:
        path = __import__("urllib.parse").parse.unquote(str(url)).replace("file://", "", 1)
        if not path.endswith(".html") or "://" in path:
            return open_as_usual(url, *arguments, **options)
        with open(path, "rb") as page:
            display({"text/html": page.read()}, raw=True)
        return True

    webbrowser.open = show


def adapt_loky(executor: "Any") -> None:
    """Joblib's workers watch their memory with psutil, and under Landlock die of being refused /proc."""

    class WorkerWithoutPsutil:
        def __reduce__(self) -> "tuple[object, ...]":
            module = f"__import__({executor.__name__!r}, fromlist='_')"
            return eval, (f"setattr({module}, '_USE_PSUTIL', False) or {module}._process_worker",)

        def __call__(self, *arguments: object) -> object:  # in a worker that is forked
            executor._USE_PSUTIL = False
            return work(*arguments)

    if "KERN_TMPDIR" in os.environ and executor._USE_PSUTIL:
        work, executor._process_worker = executor._process_worker, WorkerWithoutPsutil()


adapters: "dict[str, Callable[[Any], None]]" = {
    "IPython.core.display": adapt_ipython,
    "IPython.core.display_functions": adapt_ipython,
    "PIL.ImageShow": adapt_pillow,
    "joblib.externals.loky.process_executor": adapt_loky,
    "pandas": adapt_pandas,
    "plotly.io._renderers": adapt_plotly,
    "webbrowser": adapt_webbrowser,
}
