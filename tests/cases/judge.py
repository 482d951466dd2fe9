#!/usr/bin/python3
"""Runs the shared cases through a driver, and prints those that fail. README.md defines both formats."""

import argparse
import base64
import json
import os
import queue
import re
import struct
import subprocess
import sys
import tempfile
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Each call, with the name of its first argument.
CALLS = {
    "run_code": "code",
    "run": "argv",
    "cell": "code",
    "write_file": "path",
    "read_file": "path",
    "list_files": "subdir",
    "snapshot": "path",
    "restore": "path",
}
CASE_KEYS = {"name", "settings", "only", "science", "host_files", "raises", "message", "step"}
WORKSPACE = "/workspace"
QUIET_SUCCESS = {
    "stdout": "",
    "stderr": "",
    "exit_code": 0,
    "fault": None,
    "error": None,
    "results": [],
    "truncated": False,
    "state_lost": False,
}


class Mismatch(Exception):
    pass


def brief(value):
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) < 2000 else f"{text[:1200]} ... {text[-700:]}"


def listed(value):
    return value if isinstance(value, list) else [value]


def magnitude(value):
    return value if isinstance(value, (int, float)) else len(value)


def is_png(value, size):
    data = base64.b64decode(value, validate=True)
    check(dict(zip(("width", "height"), struct.unpack(">II", data[16:24]))), size, "png")
    return data.startswith(b"\x89PNG\r\n\x1a\n") and data.endswith(b"IEND\xaeB`\x82")


TESTS = {
    "has": lambda value, parts: all(part in value for part in listed(parts)),
    "lacks": lambda value, parts: not any(part in value for part in listed(parts)),
    "matches": lambda value, pattern: re.fullmatch(pattern, value, re.DOTALL),
    "min": lambda value, bound: magnitude(value) >= bound,
    "max": lambda value, bound: magnitude(value) <= bound,
    "keys": lambda value, keys: sorted(value) == sorted(keys),
    "png": is_png,
}


def check(got, wanted, where):
    if isinstance(wanted, dict):
        for key, inner in wanted.items():
            if key in TESTS:
                if got is None or not TESTS[key](got, inner):
                    raise Mismatch(f"{where}: expected {key} {brief(inner)}, got {brief(got)}")
            elif isinstance(got, dict) and key in got:
                check(got[key], inner, f"{where}.{key}")
            else:
                raise Mismatch(f"{where}: expected the key {key}, got {brief(got)}")
    elif isinstance(wanted, list) and isinstance(got, list) and len(got) == len(wanted):
        for index, (item, inner) in enumerate(zip(got, wanted)):
            check(item, inner, f"{where}[{index}]")
    elif got != wanted or isinstance(got, bool) != isinstance(wanted, bool):
        raise Mismatch(f"{where}: expected {brief(wanted)}, got {brief(got)}")


def expand(value, names):
    if isinstance(value, list):
        return [expand(item, names) for item in value]
    if isinstance(value, dict) and list(value) == ["join"]:
        return "".join(piece if isinstance(piece, str) else piece[0] * piece[1] for piece in value["join"])
    if isinstance(value, dict):
        return {expand(key, names): expand(item, names) for key, item in value.items()}
    if value == "${NULL}":
        return None
    if isinstance(value, str):
        return re.sub(r"\$\{([A-Z_]+)\}", lambda found: names.get(found[1], found[0]), value)
    return value


class Driver:
    def __init__(self, command):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.workspace = WORKSPACE  # where the open sandbox really has it

    def call(self, name, **arguments):
        self.process.stdin.write(json.dumps({"call": name, **arguments}).encode() + b"\n")
        self.process.stdin.flush()
        line = self.process.stdout.readline()
        if not line:
            raise Mismatch(f"the driver ended during {name}")
        return json.loads(line.replace(self.workspace.encode(), WORKSPACE.encode()))

    def finish(self):
        self.process.stdin.close()
        return self.process.wait()


def value_of(answer, step, where):
    if "raises" in step:
        check(answer, {"raised": step["raises"], "message": step.get("message", {"min": 1})}, where)
    elif "raised" in answer:
        raise Mismatch(f"{where} raised {answer['raised']}: {answer['message']}")
    return answer.get("value")


def run_step(driver, step, where):
    (call,) = step.keys() & CALLS.keys()
    arguments = {
        key: value for key, value in step.items() if key not in (call, "expect", "raises", "message")
    }
    arguments[CALLS[call]] = step[call]
    # Under emulation, a shell can take more than a second to print its first line.
    if os.environ.get("SLOW") and 0 < arguments.get("timeout_s", 0) <= 1:
        arguments["timeout_s"] *= 10
    if call == "write_file":
        arguments["data"] = base64.b64encode(arguments["data"].encode()).decode()
    value = value_of(driver.call(call, **arguments), step, where)
    if "raises" in step:
        return
    wanted = step.get("expect")
    if call in ("run_code", "run", "cell"):
        wanted = {**QUIET_SUCCESS, **(wanted or {})}
    elif call == "read_file":
        value = base64.b64decode(value).decode("utf-8", "backslashreplace")
    try:
        check(value, wanted, where)
    except Mismatch as mismatch:
        raise Mismatch(f"{mismatch}\n    in {brief(value)}") from None


def run_case(driver, case, image, extra):
    with tempfile.TemporaryDirectory() as scratch:
        case = expand(case, {**os.environ, "DIR": scratch})
        for name, text in case.get("host_files", {}).items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_text(text)
        settings = {"image": image, "timeout_s": 120, **case.get("settings", {})}
        layers = [extra]
        if case.get("science") and image != "host":
            library = os.path.realpath(os.environ["SCIENCE"])
            layers.append(
                {"mounts": {library: ["/opt/science", "ro"]}, "env": {"PYTHONPATH": "/opt/science"}}
            )
        for layer in layers:
            for key, value in layer.items():
                settings[key] = {**value, **settings.get(key, {})} if isinstance(value, dict) else value
        try:
            value_of(driver.call("open", settings=settings), case, "open")
            if settings.get("isolation") == "landlock" and "step" in case:
                driver.workspace = (
                    value_of(driver.call("run", argv=["pwd"], timeout_s=120), {}, "pwd")["stdout"][:-1]
                    or WORKSPACE
                )
            for number, step in enumerate(case.get("step", []), 1):
                run_step(driver, step, f"step {number}")
        finally:
            driver.workspace = WORKSPACE
            value_of(driver.call("close"), {}, "close")


def load(files, images, pattern):
    for file in files:
        for case in tomllib.loads(Path(file).read_text())["case"]:
            assert case.keys() <= CASE_KEYS and ("step" in case or "raises" in case), case["name"]
            fitting = [
                image for image in images if case.get("only") in (None, "host" if image == "host" else "oci")
            ]
            if re.search(pattern, case["name"]):
                yield from (
                    (case, image) for image in fitting[: 1 if "image" in case.get("settings", {}) else None]
                )


def load_known(file):
    """By the name of each case that must fail, a part of the message with which it does."""
    differences = tomllib.loads(Path(file).read_text())["difference"]
    return {name: difference["says"] for difference in differences for name in difference["cases"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases of such a name")
    parser.add_argument("--image", action="append", help="host, if none is given")
    parser.add_argument("--settings", type=json.loads, default={}, metavar="JSON", help="added to every case")
    parser.add_argument(
        "--known", type=load_known, default={}, metavar="FILE", help="the cases that must fail"
    )
    parser.add_argument("--jobs", type=int, default=3, help="how many drivers run at once")
    parser.add_argument("--verbose", action="store_true", help="print every case, with its time")
    parser.add_argument("files", nargs="+")
    cut = sys.argv.index("--") if "--" in sys.argv else parser.error("name the driver after --")
    options = parser.parse_args(sys.argv[1:cut])
    runs = list(load(options.files, options.image or ["host"], options.only))
    drivers = [Driver(sys.argv[cut + 1 :]) for _ in range(options.jobs)]
    idle = queue.SimpleQueue()
    for driver in drivers:
        idle.put(driver)

    def passes(run):
        case, image = run
        driver, start = idle.get(), time.monotonic()
        known, failure = options.known.get(case["name"]), None
        try:
            run_case(driver, case, image, options.settings)
            if known:
                failure = "it passes, and is listed as a known difference"
        except (Mismatch, BrokenPipeError) as mismatch:
            if not known or known not in str(mismatch):
                failure = mismatch
        finally:
            idle.put(driver)
        if failure:
            print(f"FAILED on {image}: {case['name']}\n    {failure}", flush=True)
            return False
        if options.verbose:
            print(f"{time.monotonic() - start:5.2f} s on {image}: {case['name']}", flush=True)
        return True

    with ThreadPoolExecutor(options.jobs) as pool:
        passed = sum(pool.map(passes, runs))
    statuses = [driver.finish() for driver in drivers]
    differing = sum(case["name"] in options.known for case, _ in runs)
    print(
        f"{passed} of {len(runs)} cases passed"
        + (f", where {differing} must fail in a known way" if differing else "")
        + (f"; the drivers exited {statuses}" if any(statuses) else "")
    )
    return 0 if runs and passed == len(runs) and not any(statuses) else 1


if __name__ == "__main__":
    sys.exit(main())
