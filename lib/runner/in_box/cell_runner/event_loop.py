"""Cells with a top-level await. A kernel has one loop for all of them, which runs only during such a cell."""

from . import cell
from .aside import Unshadowed

with Unshadowed():
    import asyncio
    import contextvars

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from types import CodeType
    from typing import Any

loop = asyncio.new_event_loop()
run_as_usual = asyncio.run


def run_within_cell(*arguments: "Any", **options: "Any") -> "Any":
    """asyncio.run, which refuses to start within a loop, and so must not see the cell's."""
    if asyncio._get_running_loop() is not loop:
        return run_as_usual(*arguments, **options)
    task: Any = asyncio.current_task()
    if task:
        asyncio._leave_task(loop, task)
    asyncio._set_running_loop(None)
    try:
        return run_as_usual(*arguments, **options)
    finally:
        asyncio.set_event_loop(loop)
        asyncio._set_running_loop(loop)
        if task:
            asyncio._enter_task(loop, task)


asyncio.run = run_within_cell


class Outcome:
    value: object = None
    error: "BaseException | None" = None


async def run_parts(parts: "list[CodeType]", names: "Mapping[str, object] | None", outcome: Outcome) -> "Any":
    """An error is handed over and not raised, so that its traceback gets none of asyncio's frames."""
    try:
        for code in parts:
            outcome.value = eval(code, cell.scope, names)
            if code.co_flags & cell.DOES_AWAIT:
                outcome.value = await outcome.value
    except BaseException as error:
        outcome.error = error
    return contextvars.copy_context()


def cancel(tasks: "set[asyncio.Task[Any]]") -> None:
    for task in tasks:
        task.cancel()
    if tasks:
        loop.run_until_complete(asyncio.wait(tasks))


def evaluate(
    statements: "list[CodeType]", last: "CodeType | None", names: "Mapping[str, object] | None"
) -> object:
    global loop
    if loop.is_closed():
        loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    outcome = Outcome()
    task = loop.create_task(run_parts([*statements, *filter(None, [last])], names, outcome))
    try:
        # Such as numpy's options: a task has a copy of them, which later cells would not see.
        for variable, value in loop.run_until_complete(task).items():
            variable.set(value)
    except BaseException as interruption:
        # Or the rest of this cell would run during the next one.
        cancel({task})
        outcome.error = interruption.with_traceback(getattr(outcome.error, "__traceback__", None))
    if cell.kernel_files is None:
        cancel(asyncio.all_tasks(loop))
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()
    if outcome.error:
        raise outcome.error
    return outcome.value
