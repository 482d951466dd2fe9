"""What the everyday magics of a notebook do, without IPython."""

import builtins
import os
import sys

from . import cell
from .aside import Unshadowed
from .magic_syntax import FUNCTION

with Unshadowed():
    import importlib
    import re
    import shlex
    import subprocess
    import time
    import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# They only adjust a notebook's own ways, so the rest of the cell means the same without them.
SKIPPED = {"%load_ext", "%reload_ext", "%autoreload", "%aimport", "%config", "%precision", "%xmode"}
PLACEHOLDER = re.compile(r"\$\$|\$\{[^{}]*\}|\{\{|\}\}|\{([^{}]+)\}|\$([A-Za-z_]\w*)")


class UsageError(Exception):
    __module__ = "builtins"  # so that a traceback has only its name


class Lines(list):  # type: ignore[type-arg]
    """What a command has printed."""

    s = property(" ".join)
    n = property("\n".join)


class Call:
    def __init__(self, line: str, body: "str | None", frame: "types.FrameType") -> None:
        self.line, self.body, self.frame = line, body, frame

    def _fill(self, place: "re.Match[str]") -> str:
        if place[0] in ("$$", "{{", "}}"):
            return place[0][0]
        if place[2] and place.string.count("'", 0, place.start()) % 2:
            return place[0]
        try:
            value = eval(place[1] or place[2], cell.scope, self.frame.f_locals)
        except Exception:  # it is the shell's, or awk's
            return place[0]
        return place[0] if callable(value) else str(value)

    def text(self) -> str:
        """The line, with the values of {expression} and $name."""
        return PLACEHOLDER.sub(self._fill, self.line)

    def source(self) -> str:
        """The Python that the magic stands ahead of, on its own lines."""
        if self.body is None:
            return "\n" * (self.frame.f_lineno - 1) + self.line
        return "\n" * self.frame.f_lineno + self.body

    def evaluate(self) -> object:
        return cell.evaluate(self.source(), self.frame.f_locals)


def flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()


def run_shell(command: str, **options: "Any") -> "Any":
    flush()
    shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
    done = subprocess.run([shell, "-c", command], check=False, **options)
    cell.scope["_exit_code"] = done.returncode
    importlib.invalidate_caches()
    return done.stdout


def shell_with(program: str) -> "Callable[[Call], object]":
    return lambda call: run_shell(f"{program} {call.text()}")


def collect_output(call: Call) -> Lines:
    output = run_shell(call.text(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return Lines(output.decode(errors="replace").splitlines())


def script_for(program: str) -> "Callable[[Call], None]":
    def run_script(call: Call) -> None:
        flush()
        argv = shlex.split(f"{program} {call.text()}")
        status = subprocess.run(argv, input=(call.body or "").encode(), check=False).returncode
        importlib.invalidate_caches()
        if status:
            raise subprocess.CalledProcessError(status, argv[0])

    return run_script


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{round(seconds * scale, 2):g} {unit}"


def time_once(call: Call) -> object:
    wall, cpu = time.perf_counter(), time.process_time()
    value = call.evaluate()
    print(f"CPU times: total: {duration(time.process_time() - cpu)}")
    print(f"Wall time: {duration(time.perf_counter() - wall)}")
    return value


def time_often(call: Call) -> None:
    with Unshadowed():
        import timeit

    options = {"n": 0, "r": 7}
    while option := re.match(r"-([nr]) *(\d+) *", call.line):
        options[option[1]], call.line = int(option[2]), call.line[option.end() :]
    setup = "" if call.body is None else call.line
    timer = timeit.Timer(call.source(), setup, globals={**cell.scope, **call.frame.f_locals})
    loops = options["n"] or timer.autorange()[0]
    mean = sum(timer.repeat(options["r"], loops)) / options["r"] / loops
    print(f"{duration(mean)} per loop (mean of {options['r']} runs, {loops} loops each)")


def change_directory(call: Call) -> None:
    words = [word for word in shlex.split(call.text()) if word != "-q"]
    os.chdir(os.path.expanduser(" ".join(words)) or cell.workspace)
    if not call.line.startswith("-q"):
        print(os.getcwd())


def environment(call: Call) -> object:
    name, *value = re.split(r"\s*=\s*|\s+", call.text(), maxsplit=1)
    if not name:
        return dict(os.environ)
    if not value:
        return os.environ[name]
    os.environ[name] = value[0]
    print(f"env: {name}={value[0]}")
    return None


def write_file(call: Call) -> None:
    words = shlex.split(call.text())
    names = [word for word in words if word not in ("-a", "--append")]
    if len(names) != 1:
        raise UsageError("expected %%writefile [-a] FILE")
    path, appends, body = os.path.expanduser(names[0]), names != words, call.body or ""
    print("Writing" if not os.path.exists(path) else "Appending to" if appends else "Overwriting", path)
    with open(path, "a" if appends else "w", encoding="utf-8") as file:
        file.write(body if body.endswith("\n") else body + "\n")
    importlib.invalidate_caches()


def capture(call: Call) -> None:
    with Unshadowed():
        import tempfile

    words, captured = call.line.split(), types.SimpleNamespace(stdout="", stderr="")
    streams = {fd: name for fd, name in ((1, "stdout"), (2, "stderr")) if f"--no-{name}" not in words}
    files, originals = {fd: tempfile.TemporaryFile() for fd in streams}, {fd: os.dup(fd) for fd in streams}  # noqa: SIM115
    flush()
    for fd, file in files.items():
        os.dup2(file.fileno(), fd)
    try:
        call.evaluate()
    finally:
        flush()
        for fd, file in files.items():
            os.dup2(originals[fd], fd)
            os.close(originals[fd])
            with file:
                file.seek(0)
                setattr(captured, streams[fd], file.read().decode(errors="replace"))
    cell.scope.update({word: captured for word in words if word.isidentifier()})


MAGICS: "dict[str, Callable[[Call], object]]" = {
    "!": shell_with(""),
    "!!": collect_output,
    "%matplotlib": lambda call: None,
    "%pip": shell_with(f"{shlex.quote(sys.executable)} -m pip"),
    "%cd": change_directory,
    "%pwd": lambda call: os.getcwd(),
    "%env": environment,
    "%set_env": environment,
    "%time": time_once,
    "%timeit": time_often,
    "%%time": time_once,
    "%%timeit": time_often,
    "%%writefile": write_file,
    "%%file": write_file,
    "%%capture": capture,
    "%%bash": script_for("bash"),
    "%%sh": script_for("sh"),
    "%%script": script_for(""),
    **{f"%{name}": shell_with(name) for name in ("cat", "cp", "ls", "mkdir", "mv", "rm")},
}


def run(name: str, line: str, body: "str | None" = None) -> object:
    if name in SKIPPED:
        print(f"kern: {name} is not supported, so that line is skipped", file=sys.stderr)
        return None
    if name not in MAGICS:
        raise UsageError(f"{name} is not supported; write it in Python, or as a !command")
    if name.startswith("%%") and body is None:
        raise UsageError(f"{name} must be the first line of its cell")
    return MAGICS[name](Call(line, body, sys._getframe(1)))


def install() -> None:
    vars(builtins)[FUNCTION] = run
