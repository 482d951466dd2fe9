"""Starts kern, and disturbs it at a random moment."""

import contextlib
import os
import random
import signal
import subprocess
import time

import leftovers


def kill_a_stage(process):
    stages = [
        pid for pid in leftovers.descendants(process.pid) if leftovers.command_line(pid).startswith("kern")
    ]
    if stages:
        leftovers.kill_descendant(random.choice(stages))


# Nothing has waited for the process yet, so its id is still its own.
KILLS = {
    "SIGTERM": lambda process: os.kill(process.pid, signal.SIGTERM),
    "SIGKILL": lambda process: os.kill(process.pid, signal.SIGKILL),
    "SIGKILL to its group": lambda process: os.killpg(process.pid, signal.SIGKILL),
    "SIGKILL to a stage": kill_a_stage,
}
FATAL = ("SIGTERM", "SIGKILL", "SIGKILL to its group")
durations = {}


@contextlib.contextmanager
def at_a_random_moment(kind, kill, disturb):
    """The moment lies within what this kind of job last took."""
    started = time.monotonic()
    if kill:
        time.sleep(random.uniform(0, durations.get(kind, 0.02)))
        disturb()
    yield
    if not kill:
        durations[kind] = time.monotonic() - started


def run(kind, argv, kill, stdin=""):
    """Returns the exit code, stdout and stderr."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(argv, text=True, process_group=0, **pipes) as process:
        with contextlib.suppress(BrokenPipeError), process.stdin as pipe:
            pipe.write(stdin)
        process.stdin = None
        try:
            with at_a_random_moment(kind, kill, lambda: KILLS[kill](process)):
                stdout, stderr = process.communicate(timeout=leftovers.PATIENCE)
        except subprocess.TimeoutExpired:
            process.kill()
            return "hung", "", " | ".join(map(leftovers.command_line, leftovers.descendants(os.getpid())))
    return process.returncode, stdout, stderr
