"""What the tests of the Python package share. python.bats runs them, with the kern under test on PATH."""

import asyncio
import contextlib
import functools
import gc
import os
import random
import shutil
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
import unittest
from pathlib import Path
from unittest import mock

import kern_sandbox as kern
from kern_sandbox._shelf import shelf


def processes():
    """Each one's pid, parent and command line."""
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            parent = int((entry / "stat").read_bytes().rsplit(b")", 1)[1].split()[1])
            yield int(entry.name), parent, (entry / "cmdline").read_bytes().decode(errors="replace")


def children():
    return [pid for pid, parent, _ in processes() if parent == os.getpid()]


def kern_cells(parent=None):
    """Those that this process, or `parent`, has started and that still run."""
    parent = parent or os.getpid()
    return [pid for pid, above, command in processes() if above == parent and "\0cell\0" in command]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError("it never came true")
        time.sleep(0.01)


def in_a_loop(test):
    return functools.wraps(test)(lambda self: asyncio.run(asyncio.wait_for(test(self), 120)))


class Case(unittest.TestCase):
    """Every test must leave no process, no fd and no private workspace behind."""

    maxDiff = None

    def setUp(self):
        self.dir = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.dir)
        self.private = self.dir / "private"
        self.private.mkdir()
        self.use(mock.patch.dict(os.environ, TMPDIR=str(self.private), KERN_IMAGE="host"))
        self.addCleanup(os.chdir, os.getcwd())
        # As the argument of a sleep, it tells this test's processes from all others.
        self.mark = f"90.{random.getrandbits(48)}"
        self.sleep = f"import os; os.system('echo started; exec sleep {self.mark}')"
        self.addCleanup(self.assert_nothing_is_left, self.holdings())
        self.addCleanup(shelf.sandboxes.clear)  # they would stay for a few seconds

    def use(self, manager):
        value = manager.__enter__()
        self.addCleanup(manager.__exit__, None, None, None)
        return value

    def holdings(self):
        return children(), len(os.listdir("/proc/self/fd")), list(self.private.glob("*/*")), self.sleepers()

    def assert_nothing_is_left(self, before):
        if self.holdings() != before:
            gc.collect()
        self.assertEqual(self.holdings(), before)

    def sleepers(self):
        return [pid for pid, _, command in processes() if command == f"sleep\0{self.mark}\0"]

    def script(self, text, **options):
        """Starts another Python, in which `kern` and `SLEEP` are defined."""
        code = f"import os, sys, kern_sandbox as kern\nSLEEP = {self.sleep!r}\n{textwrap.dedent(text)}"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = self.use(subprocess.Popen([sys.executable, "-c", code], text=True, **{**pipes, **options}))
        self.addCleanup(process.kill)
        return process

    def output_of(self, process):
        """Of a script that must end well, and in silence."""
        output, errors = process.communicate(timeout=120)
        self.assertEqual((process.returncode, errors), (0, ""), output)
        return output


def sh(sandbox, script, **options):
    return sandbox.run(["sh", "-c", script], **options)


class Lasting(Case):
    def open(self, **settings):
        return self.use(kern.Sandbox(**{"persist": True, "timeout_s": 120, **settings}))

    def assert_echoes(self, cat):
        """That process has lived until now."""
        cat.write("alive")
        cat.close_stdin()
        result = cat.wait(60)
        self.assertEqual((result.stdout, result.fault), ("alive", None))

    def assert_nothing_is_left(self, before):
        for thread in threading.enumerate():
            if thread.name == "kern-process":  # it closes its own connection
                thread.join(60)
        super().assert_nothing_is_left(before)
