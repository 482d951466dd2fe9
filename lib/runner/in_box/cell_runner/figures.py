"""Matplotlib with no display: a figure becomes a PNG when it is shown, or else when the cell ends."""

import _io
import sys

from .cell import cell, display
from .channel import channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

drawn: "list[Any]" = []  # the figures that this cell has given already
last_shown: "list[Any]" = []


def figure_of(item: object) -> bool:
    return isinstance(item, sys.modules["matplotlib.figure"].Figure)


def figure_png(figure: "Any") -> "dict[str, object]":
    if figure in open_figures():
        drawn.append(figure)
    try:
        dpi, pixels = figure.dpi, cell.pixels
        if pixels:
            dpi = min(dpi, pixels / max(figure.get_size_inches()))
        # A tight box takes in a legend beside the axes, so the size is known only afterwards.
        for _ in range(3):
            image = _io.BytesIO()
            figure.savefig(image, format="png", dpi=dpi, bbox_inches="tight")
            data = image.getvalue()
            side = int.from_bytes(max(data[16:20], data[20:24]), "big")
            if not pixels or side <= pixels:
                break
            dpi *= 0.99 * pixels / side
        figure.stale = False
        return {"image/png": data}
    except Exception as error:
        return {"text/plain": f"{figure!r} could not be drawn: {type(error).__name__}: {error}"}


def open_figures() -> "list[Any]":
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    managers = helpers.Gcf.get_all_fig_managers() if helpers else []
    return [manager.canvas.figure for manager in sorted(managers, key=lambda manager: manager.num)]


def show_open(*_: object, **__: object) -> None:
    """Give each open figure to the caller, and close it."""
    if channel.is_in_worker():
        return
    pyplot, figures = sys.modules["matplotlib.pyplot"], open_figures()
    if figures:
        last_shown[:] = [pyplot.gcf()]
    try:
        for figure in figures:
            if figure.stale or figure not in drawn:
                display(figure)
    finally:
        # Also when interrupted, or a kernel's every later cell would draw them again.
        pyplot.close("all")
        drawn.clear()


def show_left_open() -> None:
    try:
        show_open()
    except Exception:  # the code has broken pyplot, or that is a module of the workspace
        pass
    last_shown.clear()


def adapt_pyplot(pyplot: "Any") -> None:
    save_current = pyplot.savefig

    def savefig(*arguments: object, **options: object) -> object:
        # A script with no display can save after show(), which closes nothing there.
        saver = last_shown[0].savefig if last_shown and not open_figures() else save_current
        return saver(*arguments, **options)

    def show_one(figure: "Any", warn: bool = True) -> None:
        display(figure)

    savefig.__doc__ = save_current.__doc__
    # pyplot.pause() shows too, at every frame of an animation.
    pyplot.pause = lambda interval: __import__("time").sleep(max(interval, 0))
    pyplot.show, pyplot.savefig, pyplot.Figure.show = show_open, savefig, show_one
