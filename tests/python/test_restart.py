"""A sandbox survives its kern-cell."""

import asyncio
import io
import itertools
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import kern_sandbox as kern

from support import Case, eventually, in_a_loop, kern_cells, processes

SIGNALS = signal.SIGKILL, signal.SIGTERM


def kill(number=signal.SIGKILL, wait=False):
    (pid,) = kern_cells()
    os.kill(pid, number)
    if wait:
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)


class Restart(Case):
    def test_calls_under_way_are_killed_and_the_files_stay(self):
        sandbox, threads = self.use(kern.Sandbox(timeout_s=200)), self.use(ThreadPoolExecutor(12))
        for number in SIGNALS:
            sandbox.write_file("a", f"before {number}")
            calls = [threads.submit(sandbox.run_code, self.sleep) for _ in range(12)]
            eventually(lambda: len(self.sleepers()) == 12)
            kill(number)
            for result in (call.result() for call in calls):
                self.assertEqual((result.fault.type, result.exit_code), ("killed", 137))
                self.assertFalse(result.state_lost)
            eventually(lambda: not self.sleepers())
            self.assertEqual(sandbox.read_file("a").decode(), f"before {number}")
            sandbox.write_file("b", f", between {number}")
            self.assertEqual(sandbox.run(["cat", "a", "b"]).stdout, f"before {number}, between {number}")

    def test_output_from_before_the_kill_is_kept(self):
        result = self.use(kern.Sandbox()).run_code(self.sleep, on_stdout=lambda _: kill())
        self.assertEqual((result.stdout, result.fault.type), ("started\n", "killed"))

    def test_a_call_right_after_the_kill_runs_once_with_all_its_input(self):
        sandbox = self.use(kern.Sandbox())
        for count, (number, size) in enumerate(itertools.product(SIGNALS, (1, 300_000, 3_000_000) * 2), 1):
            kill(number)
            result = sandbox.run(
                ["sh", "-c", "echo >>runs; wc -l <runs; wc -c"], stdin=io.BytesIO(bytes(size))
            )
            self.assertEqual((result.fault, result.stdout), (None, f"{count}\n{size}\n"))

    def test_many_calls_at_once_start_one_kern_cell(self):
        counting = self.dir / "counting"
        counting.write_text(f'#!/bin/sh\necho >>"$0.starts"\nexec {shutil.which("kern")} "$@"\n')
        counting.chmod(0o755)
        sandbox, threads = kern.Sandbox(), self.use(ThreadPoolExecutor(16))
        os.environ["KERN_BIN"] = str(counting)
        self.use(sandbox)
        for starts in 2, 3:
            kill()
            self.assertTrue(all(threads.map(sandbox.run, [["true"]] * 16)))
            self.assertEqual((self.dir / "counting.starts").read_text(), "\n" * starts)

    def test_one_result_says_that_a_kernels_state_is_lost(self):
        kernel = self.use(self.use(kern.Sandbox()).kernel(timeout_s=200))
        for number in SIGNALS:
            for _ in range(2):
                kill(number)
                result = kernel.run_code("print('x' in dir()); x = 1")
                self.assertEqual((result.stdout, result.state_lost), ("False\n", True))
            self.assertFalse(kernel.run_code("x").state_lost)
            stopped = kernel.run_code(self.sleep, on_stdout=lambda _, number=number: kill(number))
            self.assertEqual(stopped.fault.type, "killed")
            results = stopped, kernel.run_code("x"), kernel.run_code("1")
            self.assertEqual(results[1].error.name, "NameError")
            self.assertEqual(sum(result.state_lost for result in results), 1)

    def test_the_new_one_gets_the_directory_settings_and_environment_of_the_first(self):
        (self.dir / "start/data").mkdir(parents=True)
        (self.dir / "start/data/a").write_text("here")
        (self.dir / "start/env").write_text("B=file\n")
        os.chdir(self.dir / "start")
        env = {"A": "first"}
        sandbox = self.use(kern.Sandbox(mounts={"data": "/data"}, env=env, args=["--env-file=env", "-eC"]))
        os.chdir("/")
        env["A"] = os.environ["C"] = os.environ["KERN_BIN"] = "later"
        kill()
        result = sandbox.run_code("echo $(cat /data/a) $A $B $C", language="sh")
        self.assertEqual(result.stdout, "here first file\n")

    def test_the_directory_that_it_was_opened_in_may_be_renamed(self):
        (self.dir / "start").mkdir()
        (self.dir / "data").mkdir()
        (self.dir / "data/a").write_text("here")
        os.chdir(self.dir / "start")
        sandbox = self.use(kern.Sandbox(workspace="../work", mounts={"../data": "/data"}))
        sandbox.write_file("b", ", too")
        os.rename(self.dir / "start", self.dir / "moved")
        kill()
        self.assertEqual(sandbox.run(["cat", "/data/a", "b"]).stdout, "here, too")

    def test_close_removes_the_workspace_of_a_dead_one(self):
        for number, wait in itertools.product(SIGNALS, (False, True)):
            with kern.Sandbox() as sandbox:
                sandbox.run(["sh", "-c", "mkdir d; cd d; seq 500 | xargs touch"])
                kill(number, wait)
            self.assertEqual(list(self.private.glob("*/*")), [])

    def test_nothing_is_left_when_the_caller_is_killed_after_it(self):
        caller = self.script("sandbox = kern.Sandbox().open(); print(sandbox.workspace, flush=True); input()")
        workspace = caller.stdout.readline().strip()
        (cell,) = kern_cells(caller.pid)
        below = {pid for pid, parent, _ in processes() if parent == cell}
        os.kill(cell, signal.SIGKILL)
        eventually(lambda: not kern_cells(caller.pid))
        self.assertTrue(os.path.isdir(workspace))
        caller.kill()
        eventually(lambda: not list(self.private.glob("*/*")))
        eventually(lambda: not any(pid in below and command for pid, _, command in processes()))

    def test_a_kill_during_the_setup_raises(self):
        caller = self.script(
            f"kern.Sandbox(os.environ['REGISTRY'] + '/kern/small', setup='sleep {self.mark}').open()"
        )
        eventually(self.sleepers)
        os.kill(*kern_cells(caller.pid), signal.SIGKILL)
        self.assertIn("kern-cell was killed by signal 9", caller.communicate(timeout=60)[1])
        eventually(lambda: not self.sleepers())

    @in_a_loop
    async def test_with_asyncio(self):
        async with kern.AsyncSandbox() as sandbox, sandbox.kernel() as kernel:
            await sandbox.write_file("a", "kept")
            for number in SIGNALS:
                stopped = await sandbox.run_code(self.sleep, on_stdout=lambda _, number=number: kill(number))
                self.assertEqual(stopped.fault.type, "killed")
                calls = [sandbox.run(["cat", "a"]) for _ in range(4)]
                cell, *results = await asyncio.gather(kernel.run_code("1"), *calls)
                self.assertEqual((cell.state_lost, [each.stdout for each in results]), (True, ["kept"] * 4))
                self.assertEqual(len(kern_cells()), 1)
