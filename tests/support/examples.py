"""usage: examples.py PAGE [TOOLS]

Runs the fenced blocks of a Markdown page, in order, in the current directory.

  console   "$ " starts a command, which goes on after a last "\\" or "|", and on lines that start with "> ". The
            lines below are its stdout and stderr, and "…" in them stands for anything.
  sh        must succeed under "sh -e".
  python    must succeed, and a line "print(...)  # TEXT" must print TEXT.
  js        is a module that must succeed, and a line "console.log(...); // TEXT" must print TEXT.
  json      must parse.

A block with no type, or of the type "text" or "ini", is no example. $KERN_IMAGE takes the place of the default image.
One mark may follow the type:

  norun       skips the block.
  file=NAME   saves the block under that name.
  image=NAME  gives the block another $KERN_IMAGE.
  needs=TOOL  runs the block with the interpreter and packages of tools.d/TOOL. If examples.d has a file TOOL.py or
              TOOL.js, its code comes first, to define what the example leaves to the reader, such as a model.

The blocks with "needs" run only if TOOLS, the directory of installed tools, is given, and the others only if it is not.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

SUPPORT = Path(__file__).resolve().parent
NO_EXAMPLES = "", "text", "ini"
SUFFIXES = {"python": "py"}


def run(env, *argv):
    done = subprocess.run(
        argv,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    return done.returncode, done.stdout


def localized(code, env):
    return code.replace("python:3.12-slim", env["KERN_IMAGE"]).replace("build/kern", "kern")


def matches(expected, actual):
    return re.fullmatch(".*".join(map(re.escape, expected.split("…"))), actual, re.DOTALL)


def console(text, env):
    steps = re.findall(r"^\$ ((?:.*[\\|]\n)*.*\n(?:> .*\n)*)((?:(?!\$ ).*\n)*)", text, re.MULTILINE)
    # One shell for the block, so that variables last. A NUL ends each command's output.
    script = "".join(re.sub(r"(?m)^> ", "", command) + "printf '\\0'\n" for command, _ in steps)
    outputs = run(env, "bash", "-c", localized(script, env))[1].split("\0")
    if not steps or len(outputs) <= len(steps):
        yield f"it has no command, or ended early: {outputs[-1]}"
    for (command, expected), actual in zip(steps, outputs):
        if not matches(expected.rstrip("\n"), actual.rstrip("\n")):
            yield f"$ {command}expected:\n{expected}got:\n{actual}"


def program(env, argv, promised=()):
    """It must succeed, and print each promised text, in order."""
    code, output = run(env, *argv)
    # What a cell printed ends in a newline, which a comment cannot show, so only the words are compared.
    expected = "…".join(["", *(f" {'  '.join(text.split())} " for text in promised), ""])
    if code:
        yield f"exit {code}:\n{output}"
    elif not matches(expected, f" {'  '.join(output.split())} "):
        yield "expected:\n" + "\n".join(promised) + f"\ngot:\n{output}"


def shell(text, env):
    return program(env, ["sh", "-ec", localized(text, env)])


def python(text, env):
    promised = re.findall(r"^ *print\(.*\) +# (.*)", text, re.MULTILINE)
    return program(env, ["python3", "-c", localized(text, env)], promised)


def javascript(text, env):
    promised = re.findall(r"^ *console\.log\(.*\); // (.*)", text, re.MULTILINE)
    # A module finds packages only in a node_modules above it.
    with tempfile.TemporaryDirectory() as folder:
        packages, module = Path(folder, "node_modules"), Path(folder, "example.mjs")
        packages.mkdir()
        (packages / "kern-sandbox").symlink_to(SUPPORT.parents[1])
        for package in Path(env["EXAMPLE_TOOL"]).glob("node_modules/*") if "EXAMPLE_TOOL" in env else ():
            (packages / package.name).symlink_to(package)
        module.write_text(localized(text, env))
        yield from program(env, ["node", "--preserve-symlinks", module], promised)


def parses(text, _):
    try:
        json.loads(text)
    except ValueError as error:
        yield str(error)


CHECKS = {"console": console, "sh": shell, "python": python, "js": javascript, "json": parses}


def complaints(kind, mark, value, text, tools):
    env = dict(os.environ)
    if kind not in CHECKS or mark not in ("", "image", "needs"):
        return ["this type or mark is unknown; tests/support/examples.py lists them"]
    if mark == "image":
        env["KERN_IMAGE"] = value
    if mark == "needs":
        tool, prelude = Path(tools, value), SUPPORT / "examples.d" / f"{value}.{SUFFIXES.get(kind, kind)}"
        if not tool.is_dir():
            return [f"{value} is not installed; add it to the needs of tests/frameworks/examples.bats"]
        env |= {"PATH": f"{tool}/bin:{env['PATH']}", "EXAMPLE_TOOL": str(tool)}
        if prelude.exists():
            text = prelude.read_text() + text
    return CHECKS[kind](text, env)


def main(page, tools=None):
    source = Path(page).read_text()
    checked = failed = 0
    for block in re.finditer(r"^```(\w*)(.*)\n((?:.*\n)*?)```$", source, re.MULTILINE):
        kind, text = block[1], block[3]
        mark, _, value = block[2].strip().partition("=")
        if mark == "file":
            Path(value).write_text(localized(text, os.environ))
        elif kind not in NO_EXAMPLES and mark != "norun" and (mark == "needs") == bool(tools):
            checked += 1
            line = source.count("\n", 0, block.start()) + 1
            for complaint in complaints(kind, mark, value, text, tools):
                failed += 1
                print(f"{page}:{line}: {complaint}")
    print(f"{checked} blocks run, {failed} failures")
    return bool(failed)


sys.exit(main(*sys.argv[1:]))
