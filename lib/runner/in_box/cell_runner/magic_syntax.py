"""Turns a notebook's magics into calls, each on the line that it had. None of their forms is valid Python."""

from .aside import Unshadowed

with Unshadowed():
    import re

FUNCTION = "__magic__"

CELL_MAGIC = re.compile(r"((?:[ \t]*(?:#.*)?\n)*)[ \t]*(%%\w+)(.*)\n?((?s:.*))")
TARGET = r"""(?:[\w.,*() \t]|\[[\w-]+\]|\['\w+'\]|\["\w+"\])+"""
LINE_MAGIC = re.compile(rf"((?:{TARGET}=)?[ \t]*)(%%?\w+|!!?(?!=))((?:\\\n|.)*)")
# All that decides whether a newline ends a statement.
TOKEN = re.compile(
    r"""\#.* | \\\n | [\n()\[\]{}]
    | '{3} (?:\\[\s\S] | [^\\])*? '{3} | "{3} (?:\\[\s\S] | [^\\])*? "{3}
    | ' (?:\\[\s\S] | [^\\'\n])* ' | " (?:\\[\s\S] | [^\\"\n])* " """,
    re.VERBOSE,
)


def end_of_statement(source: str, start: int) -> int:
    depth = 0
    for token in TOKEN.finditer(source, start):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == "\n" and depth <= 0:
            return token.end()
    return len(source)


def translate(source: str) -> "str | None":
    """None if it has no magic."""
    source = source.replace("\r\n", "\n").replace("\r", "\n")
    if whole := CELL_MAGIC.match(source):
        return f"{whole[1]}{FUNCTION}({whole[2]!r}, {whole[3].strip()!r}, {whole[4]!r})"
    pieces, at = [], 0
    while at < len(source):
        if magic := LINE_MAGIC.match(source, at):
            before, name, rest = magic.groups()
            name = "!!" if name == "!" and before.strip() else name
            line, breaks = rest.replace("\\\n", " ").strip(), "\n" * rest.count("\n")
            pieces.append(f"{before}{FUNCTION}({name!r}, {line!r}{breaks})")
            at = magic.end()
        else:
            start, at = at, end_of_statement(source, at)
            pieces.append(source[start:at])
    translated = "".join(pieces)
    return translated if translated != source else None
