"""An exception that ends the cell: printed as Python would print it, and sent to kern-cell."""

import sys

from .aside import Diverted, Unshadowed
from .cell import cell
from .channel import ERROR, channel, utf8

FIELD_MAX = 200_000
python_hook = sys.__excepthook__


def cut(text: str) -> str:
    if len(text) <= FIELD_MAX:
        return text
    half = FIELD_MAX // 2
    return f"{text[:half]}[... {len(text) - FIELD_MAX} characters cut ...]{text[-half:]}"


def report(error: BaseException) -> int:
    """Returns the exit code."""
    if isinstance(error, SystemExit):
        return exit_code(error.code)
    cell.save()
    text = describe(error)
    try:
        with Diverted("stdout"), Diverted("stderr"):
            value = str(error)
    except BaseException:
        value = "<exception str() failed>"
    channel.send(ERROR, *(utf8(cut(field)) for field in (type(error).__name__, value, text)))

    kind, frames = type(error), error.__traceback__
    vars(sys).update(last_type=kind, last_value=error, last_traceback=frames, last_exc=error)
    hook = getattr(sys, "excepthook", python_hook)
    if hook is python_hook:
        complain(text)
    else:
        try:
            hook(kind, error, frames)
        except SystemExit as stop:
            return exit_code(stop.code)
        except BaseException as failure:
            if failure.__context__ is error:
                failure.__context__ = None
            complain(f"Error in sys.excepthook:\n{describe(failure)}\nOriginal exception was:\n{text}")
    return 130 if isinstance(error, KeyboardInterrupt) else 1


def exit_code(code: object) -> int:
    if code is None:
        return 0
    if isinstance(code, int):
        return code & 255 if -sys.maxsize - 1 <= code <= sys.maxsize else 255
    try:
        complain(str(code))
    except Exception:
        pass
    complain("\n")
    return 1


def complain(text: str) -> None:
    try:
        sys.stderr.write(text)
    except Exception:
        pass


def describe(error: BaseException) -> str:
    pending, seen = [error], set()
    while pending:
        link = pending.pop()
        if id(link) not in seen:
            seen.add(id(link))
            drop_own_frames(link)
            pending += [cause for cause in (link.__cause__, link.__context__) if cause is not None]
    # Python's own printer has each version's carets and suggestions. From 3.13 on it imports traceback.
    with Unshadowed(), Diverted("stdout"), Diverted("stderr") as written:
        python_hook(type(error), error, error.__traceback__)
    return "".join(written)


def drop_own_frames(error: BaseException) -> None:
    kept, entry = [], error.__traceback__
    while entry:
        if entry.tb_frame.f_globals.get("__package__") != __package__:
            kept.append(entry)
        entry = entry.tb_next
    for outer in reversed(kept):
        outer.tb_next = entry
        entry = outer
    BaseException.with_traceback(error, entry)
