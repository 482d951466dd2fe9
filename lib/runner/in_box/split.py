"""Finds the last expression where it is not simply the last line."""

from types import CodeType
from typing import Any

from core import path, source, translate

# ----
BLOCKS = ("if ", "for ", "while ", "with ", "try:", "def ", "class ", "async ", "@")
SEQUELS = ("else", "elif", "except", "finally")
SLICE = 200_000
futures = 0  # the compiler flags of a kernel's earlier "from __future__" lines


def split(line_is_expression: bool) -> "tuple[list[CodeType], CodeType | None]":
    """The code of all but a last bare expression, and that of the expression. Raises any SyntaxError."""
    # A form feed and a lone CR are other ways to start a line.
    if not line_is_expression and "\f" not in source and source.count("\r") == source.count("\r\n"):
        slices, rest = slice_up() if len(source) >= 1e6 else ([], source)
        found = split_text(rest, len(source) >= 1e6)
        if found:
            return [*slices, found[0]], found[1]
    return split_tree()


def slice_up() -> "tuple[list[CodeType], str]":
    """A long cell in slices, the last one as text. The compiler can take 300 times a text's size."""
    slices, start, size = [], 0, SLICE
    while "__future__" not in source and (end := source.find("\n", start + size) + 1):
        # The next slice must start with a statement of its own.
        while end and not (source[end : end + 1].isidentifier() and not source.startswith(SEQUELS, end)):
            end = source.find("\n", end) + 1
        if not end:
            break
        code = translate("\n" * source.count("\n", 0, start) + source[start:end], exec)
        if code:
            slices.append(code)
        start, size = (end, SLICE) if code else (start, 2 * (end - start))
    return slices, "\n" * source.count("\n", 0, start) + source[start:]


def split_text(text: str, try_line: bool) -> "tuple[CodeType, CodeType | None] | None":
    """Needs no syntax tree, which takes long to set up and many times the memory of the source.

    A line starts the last statement if it is not indented, and what lies on each side compiles alone.
    Without `try_line`, the last line is known to be no expression.
    """
    start, tries = len(text), 8
    while start > 0 and tries:
        start = text.rfind("\n", 0, start - 1) + 1
        if text[start] in " \t\r\n#)]}":
            continue
        tries -= 1
        head, tail = text[:start], text[start:]
        last = (try_line or "\n" in tail.rstrip()) and translate(
            "\n" * head.count("\n") + tail.rstrip(), eval
        )
        if last:
            body = translate(head, exec)
            return (body, last) if body else None
        body = translate(tail, exec)
        if not body:
            continue
        # An expression may follow a semicolon, and eval refuses one with a dangling backslash or a bare star.
        if not tail.startswith(BLOCKS) and (
            ";" in tail or "\\\n" in tail.replace("\r", "") or ("*" in tail and "," in tail)
        ):
            return None
        # The line may lie in a string, whose end then passes for a comment or for another string.
        if ("'''" in tail or '"""' in tail or head.rstrip().endswith("\\")) and not translate(head, exec):
            return None
        body = translate(text, exec) if head else body
        return (body, None) if body else None
    return None


def split_tree() -> "tuple[list[CodeType], CodeType | None]":
    import _ast

    tree: Any = compile(source, path, "exec", futures | _ast.PyCF_ONLY_AST, True)
    if not tree.body or not isinstance(tree.body[-1], _ast.Expr):
        return [compile(tree, path, "exec", futures, True)], None
    last = _ast.Expression(tree.body.pop().value)
    return [compile(tree, path, "exec", futures, True)], compile(last, path, "eval", futures, True)
