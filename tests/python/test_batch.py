"""run_many."""

import itertools
import multiprocessing
import os
import threading
import types
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import resource_tracker
from unittest import mock

import kern_sandbox as kern
from kern_sandbox import _batch

from support import Case, eventually


def setUpModule():
    resource_tracker.ensure_running()  # it stays, so it must not pass for a test's leftover


def outcome(result):
    return result.fault.type if result.fault else result.stdout


class Batch(Case):
    def tearDown(self):
        eventually(lambda: not any(thread.name.startswith("kern") for thread in threading.enumerate()))

    def test_results_come_in_order_and_no_job_stops_or_sees_another(self):
        jobs = [
            ({"code": "while True: pass", "timeout_s": 0.2}, "timeout"),
            ("open('left', 'w').close(); print(1)", "1\n"),
            ({"code": "bytearray(200 << 20)", "memory_mb": 48}, "oom"),
            ({"argv": ["cat", "d/a", "-"], "files": {"d/a": b"file "}, "stdin": "input"}, "file input"),
            ({"code": "ls; echo $A", "language": "sh", "timeout_s": None}, "shared\n"),
            (types.SimpleNamespace(code="print(input())", stdin=b"object", label="ignored"), "object\n"),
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
            ("'\ud800'", "code cannot be passed"),
        ]
        *refused, last = kern.run_many([*(job for job, _ in jobs), "print(1)"])
        for result, (_, part) in zip(refused, jobs):
            self.assertEqual((result.fault.type, result.exit_code), ("startup_failed", 1))
            self.assertIn(part, result.fault.message)
        self.assertEqual((len(refused), last.stdout), (len(jobs), "1\n"))
        self.assertEqual([result.fault.setting for result in refused[2:4]], [None, "memory_mb"])

    def test_what_would_fail_every_job_raises_at_the_call(self):
        for part, jobs, arguments in [
            ("put a single one in a list", "print(1)", {}),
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
        for bound in {"AHEAD_JOBS": 6}, {"AHEAD_BYTES": 6000}:
            taken = itertools.count()
            quick = ({"argv": ["sh", "-c", f"touch /s/{n}; printf %1000s"]} for n in taken)
            with mock.patch.multiple(_batch, **bound):
                jobs = itertools.chain([{"argv": ["sh", "-c", slow + "; rm /s/*"]}], quick)
                results = kern.run_many(jobs, workers=2, mounts={shared: "/s"})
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
