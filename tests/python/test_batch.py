"""run_many and run_many_async."""

import asyncio
import contextlib
import itertools
import json
import multiprocessing
import os
import pty
import subprocess
import threading
import types
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import resource_tracker
from unittest import mock

import kern_sandbox as kern
from kern_sandbox import _batch, _jobs, _shelf

from support import Case, eventually, in_a_loop, kern_cells


def setUpModule():
    resource_tracker.ensure_running()  # it stays, so it must not pass for a test's leftover


def outcome(result):
    return result.fault.type if result.fault else result.stdout


def collecting(script, *paths):
    return {"code": script, "language": "sh", "collect": paths}


class BatchCase(Case):
    def tearDown(self):
        eventually(lambda: not any(thread.name.startswith("kern") for thread in threading.enumerate()))


class Batch(BatchCase):
    def test_results_come_in_order_and_no_job_stops_or_sees_another(self):
        jobs = [
            ({"code": "while True: pass", "timeout_s": 0.2}, "timeout"),
            ("open('left', 'w').close(); print(1)", "1\n"),
            ({"code": "bytearray(200 << 20)", "memory_mb": 48}, "oom"),
            ({"argv": ["cat", "d/a", "-"], "files": {"d/a": b"file "}, "stdin": "input"}, "file input"),
            ({"code": "ls; echo $A", "language": "sh", "timeout_s": None}, "shared\n"),
            (types.SimpleNamespace(code="print(input())", stdin=b"object", label="ignored"), "object\n"),
            ({"code": "import os; print(*map(os.getenv, 'AB'))", "env": {"B": "own"}}, "shared own\n"),
            ({"argv": ["sh", "-c", "echo $A $B"], "env": {"A": "own"}}, "own\n"),
            ({"argv": ["no-such-program"]}, "exec_failed"),
        ]
        results = kern.run_many((job for job, _ in jobs), env={"A": "shared"})
        self.assertEqual(list(map(outcome, results)), [expected for _, expected in jobs])
        self.assertEqual(list(kern.run_many([])), [])

    def test_a_malformed_job_gets_a_fault_that_says_why(self):
        jobs = [
            (None, "either code or argv"),
            ({"code": "1", "argv": ["true"]}, "either code or argv"),
            ({"code": "1", "timeout": 1}, "no 'timeout'"),
            ({"code": "1", "memory_mb": -1}, "memory_mb"),
            ({"code": "1", "files": ["a"]}, "files must map"),
            ({"code": "1", "files": {"../a": ""}}, "../a"),
            ({"code": "1", "env": ["A"]}, "env"),
            ({"code": "1", "collect": "a"}, "collect must be a list"),
            ({"code": "1", "collect": [1]}, "must be a string"),
            ({"code": "1", "collect": ["../a"]}, "leads out of the workspace"),
            ({"code": "1", "collect": ["/tmp/a"]}, "outside the workspace"),
            ({"code": "1", "collect": ["a", "a"]}, "twice"),
            ({"code": "1", "collect": list(map(str, range(1001)))}, "at most 1000"),
            ("'\ud800'", "code cannot be passed"),
        ]
        *refused, last = kern.run_many([*(job for job, _ in jobs), "print(1)"])
        for result, (_, part) in zip(refused, jobs):
            self.assertEqual((result.fault.type, result.exit_code), ("startup_failed", 1))
            self.assertIn(part, result.fault.message)
        self.assertEqual((len(refused), last.stdout), (len(jobs), "1\n"))
        self.assertEqual([result.fault.setting for result in refused[2:4]], [None, "memory_mb"])

    def test_an_id_comes_back_as_it_is_even_from_a_malformed_job(self):
        ids = [0, ("task", 7), threading.Lock()]
        jobs = [{"id": ids[0], "code": "1"}, {"id": ids[1]}, types.SimpleNamespace(id=ids[2], code="1"), "1"]
        for result, expected in itertools.zip_longest(kern.run_many(jobs), ids):
            self.assertIs(result.id, expected)

    def test_an_early_exit_is_told_from_a_pass(self):
        solutions = (
            "def f(): return 1",
            "def f(): return 2",
            "import sys; sys.exit(0)",
            "import os; os._exit(0)",
        )
        for env in None, {"A": "cold"}:
            results = kern.run_many({"code": f"{code}\nassert f() == 1", "env": env} for code in solutions)
            scores = [(result.success, result.completed) for result in results]
            self.assertEqual(scores, [(True, True), (False, False), (True, False), (True, False)])

    def test_what_would_fail_every_job_raises_at_the_call(self):
        for part, jobs, arguments in [
            ("put a single one in a list", "print(1)", {}),
            ("needs run_many_async", kern.run_many_async([]), {}),
            ("workers", [], {"workers": 0}),
            ("private workspace", [], {"workspace": self.dir}),
            ("memory_mb", [], {"memory_mb": 0}),
            (
                "no luck",
                [],
                {"image": os.environ["REGISTRY"] + "/kern/small", "setup": "echo no luck; false"},
            ),
        ]:
            self.assertRaisesRegex(kern.SandboxError, part, kern.run_many, jobs, **arguments)

    def test_results_ahead_of_a_failure_of_the_input_are_delivered(self):
        results = kern.run_many(f"print({1 // n})" for n in (1, 2, 0))
        self.assertEqual([next(results).stdout, next(results).stdout], ["1\n", "0\n"])
        self.assertRaises(ZeroDivisionError, next, results)

    def test_later_jobs_pass_a_slow_one_but_an_endless_input_is_read_only_so_far(self):
        shared = self.dir / "shared"
        shared.mkdir()
        slow = "until [ $(ls /s | wc -l) -ge 6 ]; do sleep 0.02; done; sleep 0.2"
        by_size = {"AHEAD_BYTES": 6000}
        for bound, where in ({"AHEAD_JOBS": 6}, ""), (by_size, ""), (by_size, ">out"):
            taken = itertools.count()
            quick = (collecting(f"touch /s/{n}; printf %1000s {where}", "out") for n in taken)
            with mock.patch.multiple(_batch, **bound):
                jobs = itertools.chain([{"argv": ["sh", "-c", slow + "; rm /s/*"]}], quick)
                results = kern.run_many(jobs, workers=2, mounts={shared: "/s"}, track_files=False)
                self.assertTrue(next(results))
                self.assertLessEqual(next(taken), 6 + 4)
                results.close()
            self.tearDown()

    def test_workers_run_at_once_and_abandoning_the_iterator_ends_them(self):
        for _ in kern.run_many(["1", *[self.sleep] * 9], workers=3, timeout_s=200):
            eventually(lambda: len(self.sleepers()) == 3)
            break
        self.assertEqual(self.sleepers(), [])

    def test_on_a_process_pool(self):
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            results = kern.run_many([f"print({n})" for n in range(5)] + [{}], executor=pool)
            self.assertEqual(list(map(outcome, results)), [*(f"{n}\n" for n in range(5)), "startup_failed"])
            self.assertRaises(kern.MountRefused, kern.run_many, [], executor=pool, mounts={"/etc": "/e"})
            job = {**collecting("echo made >a", "a"), "id": (unpicklable := threading.Lock())}
            [result] = kern.run_many([job], executor=pool)
            self.assertEqual((result.id, result.collected), (unpicklable, {"a": b"made\n"}))

    def test_an_error_of_the_executor_is_raised_in_its_place(self):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            results = kern.run_many(["print(1)", {"code": "1", "stdin": threading.Lock()}], executor=pool)
            self.assertEqual(next(results).stdout, "1\n")
            self.assertRaisesRegex(TypeError, "pickle", next, results)

    def test_a_shelf_keeps_the_sandbox_that_is_in_use_while_others_come_and_go(self):
        shelf, usual = _shelf.Shelf(), _shelf.Shared()
        shelf.find(usual)
        for memory_mb in range(60, 70):
            shelf.find(_shelf.Shared(memory_mb=memory_mb))
            self.assertIs(shelf.find(_shelf.Shared()), usual)
        self.assertEqual(len(shelf.sandboxes), _shelf.SHELF_MAX)


class Collect(BatchCase):
    def test_files_come_back_by_the_paths_that_were_given(self):
        data = os.urandom(200_000)
        paths = "copy", "./d/empty", "/workspace/d/é", "missing", "copy/below"
        job = {**collecting("mkdir d; cp in copy; : >d/empty; printf x >d/é", *paths), "files": {"in": data}}
        late = {**collecting("echo so far >log; exec sleep 90", "log"), "timeout_s": 3}
        made, stopped, plain = kern.run_many([job, late, "open('a', 'w')"])
        self.assertEqual(made.collected, {"copy": data, "./d/empty": b"", "/workspace/d/é": b"x"})
        self.assertEqual((made.truncated, [note for note in made.notes if "collected" in note]), (False, []))
        self.assertEqual((outcome(stopped), stopped.collected), ("timeout", {"log": b"so far\n"}))
        self.assertEqual(plain.collected, {})

    def test_each_job_gets_its_own_although_the_workspaces_go_at_once(self):
        jobs = ({"code": f"open('n', 'w').write('{n}')", "collect": ["n"]} for n in range(100))
        found = [result.collected for result in kern.run_many(jobs, workers=8)]
        self.assertEqual(found, [{"n": b"%d" % n} for n in range(100)])

    def test_what_is_no_regular_file_is_left_out_with_a_note(self):
        (self.dir / "outside").write_text("the host's")
        script = f"ln -s {self.dir}/outside link; ln -s {self.dir} way; mkfifo fifo; mkdir dir; echo 1 >good"
        why = {
            "link": "symlink",
            "way/outside": "symlink",
            "fifo": "not a regular file",
            "dir": "a directory",
        }
        [result] = kern.run_many([collecting(script, *why, "good")])
        self.assertEqual((result.success, result.collected), (True, {"good": b"1\n"}))
        for path, part in why.items():
            self.assertRegex("\n".join(result.notes), f"(?m)^{path} was not collected: .*{part}")

    def test_a_file_that_would_pass_the_limit_is_left_out_and_the_result_says_so(self):
        script = "truncate -s 1G huge; truncate -s 63M large; truncate -s 2M over; truncate -s 1M last"
        result, other = kern.run_many([collecting(script, "huge", "large", "over", "last"), "1"])
        sizes = {path: len(data) for path, data in result.collected.items()}
        self.assertEqual((sizes, result.truncated), ({"large": 63 << 20, "last": 1 << 20}, True))
        notes = [note for note in result.notes + other.notes if "64 MiB" in note]
        self.assertEqual([note.split()[0] for note in notes], ["huge", "over"])

    def test_kern_cell_refuses_it_for_a_workspace_that_stays(self):
        for options in [], ["--workspace-per-call", f"--workspace={self.dir}/named"]:
            request = b'{"code":"1","collect":["a"]}\n'
            event = json.loads(subprocess.check_output(["kern", "cell", *options, "host"], input=request))
            self.assertIn("private workspace of its own", event["message"])


class Counting(ThreadPoolExecutor):
    """Keeps the codes of the jobs in each task."""

    def __init__(self, workers):
        super().__init__(workers, thread_name_prefix="kern")
        self.groups = []

    def submit(self, task, *args):
        self.groups.append([job["code"] for job in task.args[0]])
        return super().submit(task, *args)


class Groups(BatchCase):
    """An executor gets quick jobs several at a time. So that load cannot matter, the tests own the clock."""

    def setUp(self):
        super().setUp()
        self.clock = threading.local()
        time = types.SimpleNamespace(monotonic=lambda: getattr(self.clock, "now", 0))
        self.use(mock.patch.object(_jobs, "time", time))
        self.pool = self.use(Counting(2))

    def tearDown(self):
        self.pool.shutdown()

    def run_many(self, jobs):
        def pass_time(piece):
            self.clock.now = getattr(self.clock, "now", 0) + (10 if b"slow" in piece else 0.001)

        return kern.run_many(jobs, executor=self.pool, workers=64, on_stdout=pass_time, timeout_s=200)

    def test_the_jobs_behind_a_slow_one_are_sent_again_singly_and_each_runs_once(self):
        jobs = [f"print({n}, {'slow' * (n in (101, 102))!r})" for n in range(110)]
        with mock.patch.object(_jobs, "from_call", wraps=_jobs.from_call) as ran:
            results = list(self.run_many(jobs))
        self.assertEqual([int(result.stdout.split()[0]) for result in results], list(range(110)))
        self.assertEqual((ran.call_count, max(map(len, self.pool.groups))), (110, 4))
        sent_again = [job for job in jobs if sum(job in group for group in self.pool.groups) > 1]
        self.assertTrue(sent_again)
        for job in sent_again:
            self.assertIn([job], self.pool.groups)

    def test_a_group_stops_at_a_slow_job(self):
        runner = _jobs.Runner({"on_stdout": lambda _: setattr(self.clock, "now", 10)}, _jobs.BLOCKING)
        self.addCleanup(runner.stop)
        results, seconds = runner.run_blocking([{"code": "1"}, {"code": "print(2)"}, {"code": "3"}], b"")
        self.assertEqual(([result.stdout for result in results], seconds), (["", "2\n"], 10))

    def test_slow_jobs_are_never_grouped(self):
        self.assertTrue(all(self.run_many(["print('slow')"] * 80)))
        self.assertEqual(max(map(len, self.pool.groups)), 1)

    @in_a_loop
    async def test_the_executor_gets_its_full_share_although_no_job_ends(self):
        results = kern.run_many_async(
            itertools.repeat(self.sleep), executor=self.pool, workers=64, timeout_s=200
        )
        waiting = asyncio.ensure_future(results.__anext__())
        while self.pool.groups.count([self.sleep]) < 64:
            await asyncio.sleep(0.01)
        self.assertFalse(waiting.done())
        waiting.cancel()
        await asyncio.wait([waiting])
        self.assertEqual(self.pool.groups.count([self.sleep]), 64)

    def test_closing_ends_a_group_and_starts_none_of_its_other_jobs(self):
        results = self.run_many(itertools.chain(["print(1)"] * 100, itertools.repeat(self.sleep)))
        self.assertEqual(len(list(itertools.islice(results, 90))), 90)
        eventually(lambda: len(self.sleepers()) == 2)
        results.close()
        self.pool.shutdown()
        self.assertEqual((self.sleepers(), kern_cells()), ([], []))
        self.assertIn([self.sleep] * 4, self.pool.groups)


class Awaited(BatchCase):
    async def sleepers_come(self, count):
        while len(self.sleepers()) != count:
            await asyncio.sleep(0.01)

    @in_a_loop
    async def test_it_takes_the_same_jobs_from_plain_and_async_iterables(self):
        jobs = [
            {"id": "slow", "code": "while True: pass", "timeout_s": 0.2},
            {**collecting("cat a - >b", "b"), "id": 1, "files": {"a": "file "}, "stdin": "input"},
            {"id": 2, "code": "print(1)", "memory_mb": 64},
            {"id": 3},
        ]

        async def slowly():
            for job in jobs:
                await asyncio.sleep(0.01)
                yield job

        with ThreadPoolExecutor(2) as pool:
            for source, executor in (jobs, None), (slowly(), None), (slowly(), pool):
                results = [result async for result in kern.run_many_async(source, executor=executor)]
                self.assertEqual([result.id for result in results], ["slow", 1, 2, 3])
                self.assertEqual(list(map(outcome, results)), ["timeout", "", "1\n", "startup_failed"])
                self.assertEqual(results[1].collected, {"b": b"file input"})

    @in_a_loop
    async def test_the_next_job_may_depend_on_the_last_result_and_the_input_may_fail(self):
        answers, seen = asyncio.Queue(), []

        async def countdown():
            yield "print(2)"
            while True:
                number = await answers.get()
                yield f"print({number - number // number})"

        with self.assertRaises(ZeroDivisionError):
            async for result in kern.run_many_async(countdown(), workers=4):
                seen.append(int(result.stdout))
                answers.put_nowait(seen[-1])
        self.assertEqual(seen, [2, 1, 0])

    @in_a_loop
    async def test_bad_settings_raise(self):
        self.assertRaisesRegex(kern.SandboxError, "workers", kern.run_many_async, [], workers=0)
        with self.assertRaisesRegex(kern.SandboxError, "memory_mb"):
            await kern.run_many_async([], memory_mb=0).__anext__()

    @in_a_loop
    async def test_cancelling_or_closing_ends_the_jobs(self):
        with_files = {"code": self.sleep, "files": {"a": ""}}
        for ending in "cancel", "close":
            jobs = itertools.chain(["1", with_files], itertools.repeat(self.sleep))
            results = kern.run_many_async(jobs, workers=3, timeout_s=200)
            self.assertTrue(await results.__anext__())
            waiting = asyncio.ensure_future(results.__anext__()) if ending == "cancel" else None
            await self.sleepers_come(3)
            if waiting:
                waiting.cancel()
                await asyncio.wait([waiting])
                self.assertTrue(waiting.cancelled())
            else:
                await results.aclose()
            self.assertEqual((self.sleepers(), kern_cells()), ([], []))


class ProgressLine(Case):
    JOBS = "['1', '1 / 0', 'import time; time.sleep(1)']"
    OF_A_LIST = f"list(kern.run_many({JOBS}, progress=WANTED))"
    OF_A_STREAM = f"""
        import asyncio
        async def main(): return [each async for each in kern.run_many_async(iter({JOBS}), progress=WANTED)]
        asyncio.run(main())
    """

    def on_a_terminal(self, script):
        near, far = pty.openpty()
        with open(near, "rb", buffering=0) as terminal:
            process = self.script(script, stderr=far)
            os.close(far)
            shown = b""
            with contextlib.suppress(OSError):  # which is how a terminal ends
                while piece := terminal.read(4096):
                    shown += piece
        self.assertEqual((process.communicate()[0], process.returncode), ("", 0), shown)
        return shown.decode()

    def test_one_line_updates_itself_on_a_terminal(self):
        for of_total, script in (" of 3", self.OF_A_LIST), ("", self.OF_A_STREAM):
            shown = self.on_a_terminal(script.replace("WANTED", "True"))
            line = r"\r\d(?: of 3)? done, \d failed, [\d.]+ jobs/s\x1b\[K"
            self.assertRegex(shown, rf"\A({line}){{3,}}\r\n\Z")
            self.assertRegex(shown.split("\r")[-2], rf"^3{of_total} done, 1 failed, (?!0\.0 )")

    def test_otherwise_nothing_is_written(self):
        for script in self.OF_A_LIST, self.OF_A_STREAM:
            self.assertEqual(self.on_a_terminal(script.replace("WANTED", "False")), "")
            self.assertEqual(self.output_of(self.script(script.replace("WANTED", "True"))), "")
