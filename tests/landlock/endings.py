"""However a call under Landlock ends, no process and no directory is left.

It needs a PID namespace of its own, where it is the only child of PID 1: every other process is then one that it caused.
"""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

# It leaves a daemon that ignores signals, and a directory that is hard to remove. Each sleep outlasts the test's patience.
DAEMON = """
import os, signal, time
os.makedirs(os.environ["TMPDIR"] + "/closed/inner")
os.chmod(os.environ["TMPDIR"] + "/closed", 0)
os.chmod(os.environ["TMPDIR"], 0)
reader, writer = os.pipe()
if not os.fork():
    os.setsid()
    if not os.fork():
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        os.write(writer, b"x")
        time.sleep(120)
    os._exit(0)
os.read(reader, 1)
os.symlink(str(os.getppid()), "init")
"""
# Eight processes, each of which keeps moving to a new pid and session until the test removes its file.
STORM = """
import os, time
end = time.monotonic() + 120
os.symlink(str(os.getppid()), "init")
if not os.fork():
    os.fork(), os.fork(), os.fork()
    while time.monotonic() < end and os.path.islink("init"):
        if os.fork():
            os._exit(0)
        os.setsid()
        with open("hops", "ab") as hops:
            hops.write(b"x")
        time.sleep(0.001)
    os._exit(0)
while not os.path.exists("hops") or os.path.getsize("hops") < 100:
    time.sleep(0.01)
"""
SLEEP = "time.sleep(120)"
WAYS = {"run": None, "cold": ["--no-warm"], "forked": [], "kernel": ["--kernel"]}


def eventually(is_true):
    end = time.monotonic() + 60
    while not is_true() and time.monotonic() < end:
        time.sleep(0.01)
    return is_true()


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def others():
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if int(pid) not in (1, os.getpid()):
                found.append(Path(f"/proc/{pid}/cmdline").read_bytes())
    return found


class Call(contextlib.ExitStack):
    def __init__(self, way, code, timeout="2m"):
        super().__init__()
        self.top = Path(self.enter_context(tempfile.TemporaryDirectory(dir="."))).resolve()
        self.work, self.tmp = self.top / "work", self.top / "tmp"
        self.work.mkdir()
        self.tmp.mkdir()
        self.way = way
        if way == "run":
            argv = ["run", "--verdict-fd=1", f"--volume={self.work}:{self.work}", f"--workdir={self.work}"]
            argv += [f"--timeout={timeout}", "host", "python3", "-c", code]
        else:
            argv = ["cell", *WAYS[way], f"--workspace={self.work}", f"--timeout={timeout}", "host"]
        self.environment = {**os.environ, "TMPDIR": str(self.tmp), "KERN_ISOLATION": "landlock"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.kern = self.enter_context(subprocess.Popen(["kern", *argv], env=self.environment, **pipes))
        self.callback(self.kern.kill)
        if way != "run":
            self.kern.stdin.write(json.dumps({"code": code}).encode() + b"\n")
            self.kern.stdin.flush()

    def verdict(self):
        return next((event for event in map(json.loads, self.kern.stdout) if "fault" in event), None)

    def fault(self):
        return (self.verdict()["fault"] or {}).get("type")

    def ancestors(self):
        """Those of kern's processes that lie above the program, from its init up."""
        assert eventually((self.work / "init").is_symlink)
        pids = [int(os.readlink(self.work / "init"))]
        while pids[-1] != self.kern.pid:
            pids.append(parent_of(pids[-1]))
        return pids

    def close_and_wait(self):
        self.kern.stdin.close()
        self.kern.wait()


class Endings(unittest.TestCase):
    def setUp(self):
        self.assertEqual((os.getppid(), others()), (1, []))

    def assert_nothing_is_left(self, call):
        call.close_and_wait()
        eventually(lambda: not others())
        self.assertEqual(others(), [])
        self.assertEqual([str(path) for path in call.tmp.rglob("*")], [])

    def test_a_daemon_ends_before_the_verdict(self):
        code = DAEMON.replace("reader, writer = os.pipe()", 'os.mkfifo("alive"); reader, writer = os.pipe()')
        code = code.replace("os.setsid()", 'os.setsid(); os.open("alive", os.O_RDWR)')
        for way in "run", "cold", "forked":
            with self.subTest(way), Call(way, code) as call:
                verdict = call.verdict()
                self.assertEqual((verdict["exit_code"], verdict.get("started", "run")), (0, way))
                with self.assertRaises(OSError, msg="the FIFO still has a reader"):
                    os.open(call.work / "alive", os.O_WRONLY | os.O_NONBLOCK)
                self.assert_nothing_is_left(call)

    def test_a_kernels_daemon_ends_with_the_sandbox(self):
        with Call("kernel", DAEMON) as call:
            self.assertIsNone(call.fault())
            self.assert_nothing_is_left(call)

    def test_timeout(self):
        for way in "run", "forked":
            with self.subTest(way), Call(way, DAEMON + SLEEP, timeout="1") as call:
                self.assertEqual(call.fault(), "timeout")
                self.assert_nothing_is_left(call)

    def test_a_deadline_that_comes_while_the_box_is_built(self):
        """The box first clears away an abandoned session, which here takes longer than its time."""
        with tempfile.TemporaryDirectory(dir=".") as top:
            stale = Path(top, f"kern-sessions-{os.getuid()}", "0" * 16).resolve()
            stale.parent.mkdir(mode=0o700)
            for number in range(3000):
                (stale / str(number)).mkdir(parents=True)
            command = ["kern", "run", "--isolation=landlock", "--timeout=0.02", "host", "sleep", "120"]
            ended = subprocess.run(command, env={**os.environ, "TMPDIR": str(stale.parents[1])}, check=False)
            self.assertEqual((ended.returncode, os.listdir(top)), (137, []))
        eventually(lambda: not others())

    def test_a_storm_of_forks(self):
        for way in "run", "forked":
            with self.subTest(way), Call(way, STORM) as call:
                self.assertIsNone(call.fault())
                self.assert_nothing_is_left(call)

    def test_a_storm_of_forks_whose_init_is_killed(self):
        for way in "run", "forked":
            with self.subTest(way), Call(way, STORM + SLEEP) as call:
                self.assertTrue(eventually((call.work / "hops").exists))
                os.kill(call.ancestors()[0], signal.SIGKILL)
                self.assertEqual(call.fault(), "killed")
                self.assert_nothing_is_left(call)

    def test_sigterm(self):
        for way in "run", "forked":
            with self.subTest(way), Call(way, DAEMON + SLEEP) as call:
                os.kill(call.ancestors()[-1], signal.SIGTERM)
                self.assertEqual(call.fault(), "killed")
                self.assert_nothing_is_left(call)

    def test_sigkill_to_each_of_kerns_processes(self):
        for way in WAYS:
            height, count = 0, 1
            while height < count:
                with self.subTest(way, height=height), Call(way, DAEMON + SLEEP) as call:
                    count = len(pids := call.ancestors())
                    os.kill(pids[height], signal.SIGKILL)
                    if height == 0:
                        self.assertEqual(call.fault(), "killed")
                    self.assert_nothing_is_left(call)
                height += 1

    def test_the_program_ends_if_all_of_kerns_processes_are_killed_at_once(self):
        code = 'import os, time; os.symlink(str(os.getppid()), "init"); ' + SLEEP
        for way in "run", "forked":
            with self.subTest(way), Call(way, code) as call:
                pids = call.ancestors()
                for number in signal.SIGSTOP, signal.SIGKILL:
                    for pid in pids:
                        os.kill(pid, number)
                call.close_and_wait()
                self.assertTrue(eventually(lambda: not others()), others())


unittest.main()
