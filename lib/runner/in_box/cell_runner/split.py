"""Compiles a cell, with its last expression apart."""

import _warnings
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    Parts = tuple[list[CodeType], CodeType | None]

SEQUELS = ("else", "elif", "except", "finally")
LONG = 1_000_000
SLICE = 200_000
WARNINGS_RAISE = ("error", None, Warning, None, 0)


def compile_quietly(text: str, path: str, mode: str, flags: int) -> "CodeType | None":
    """None if it has an error or earns a warning, which the whole cell's compiling then gives once."""
    filters = getattr(sys.modules.get("warnings", _warnings), "filters", [])
    filters.insert(0, WARNINGS_RAISE)
    try:
        code: CodeType = compile(text, path, mode, flags, True)
        return code
    except Exception:
        return None
    finally:
        filters.remove(WARNINGS_RAISE)


def split(source: str, path: str, flags: int = 0) -> "Parts":
    """The code of all but a last bare expression, and that of the expression. Raises any SyntaxError."""
    slices, rest = slice_up(source, path, flags) if len(source) >= LONG else ([], source)
    statements, last = split_at_last_line(rest, path, flags) or split_tree(rest, path, flags)
    return slices + statements, last


def split_at_last_line(source: str, path: str, flags: int) -> "Parts | None":
    """The usual case, which needs no syntax tree: that takes several times the time and memory."""
    head, newline, tail = source.rstrip().rpartition("\n")
    head += newline
    last = tail[:1] > " " and compile_quietly("\n" * head.count("\n") + tail, path, "eval", flags)
    if not last:
        return None
    if not head:
        return [], last
    body = compile_quietly(head, path, "exec", flags)
    return ([body], last) if body else None


def is_silenced(statement: "Any", source: str) -> bool:
    """Whether a semicolon follows it, by which a notebook is told to show nothing."""
    if ";" not in source:
        return False
    line = source.encode().splitlines()[statement.end_lineno - 1]
    return bool(line[statement.end_col_offset :].lstrip().startswith(b";"))


def split_tree(source: str, path: str, flags: int) -> "Parts":
    import _ast

    # One long statement, such as a table of data, or one that is nested too deep for a tree.
    if len(source) >= LONG and (whole := compile_quietly(source, path, "exec", flags)):
        last = compile_quietly(source, path, "eval", flags)
        return ([], last) if last else ([whole], None)
    try:
        tree: Any = compile(source, path, "exec", flags | _ast.PyCF_ONLY_AST, True)
        if not tree.body or not isinstance(tree.body[-1], _ast.Expr) or is_silenced(tree.body[-1], source):
            return [compile(tree, path, "exec", flags, True)], None
        expression = _ast.Expression(tree.body.pop().value)
        return [compile(tree, path, "exec", flags, True)], compile(expression, path, "eval", flags, True)
    except RecursionError:
        pass
    return [compile(source, path, "exec", flags, True)], None


def slice_up(source: str, path: str, flags: int) -> "tuple[list[CodeType], str]":
    """A long cell in slices, the last one as text. The compiler can take 300 times a text's size."""
    slices, start, size = [], 0, SLICE
    while "__future__" not in source and (end := source.find("\n", start + size) + 1):
        # The next slice must start with a statement of its own.
        while end and not (source[end : end + 1].isidentifier() and not source.startswith(SEQUELS, end)):
            end = source.find("\n", end) + 1
        if not end:
            break
        code = compile_quietly("\n" * source.count("\n", 0, start) + source[start:end], path, "exec", flags)
        if code:
            slices.append(code)
        start, size = (end, SLICE) if code else (start, 2 * (end - start))
    return slices, "\n" * source.count("\n", 0, start) + source[start:]
