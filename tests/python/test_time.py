"""Whose fault a timeout is, and what it ends."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kern_sandbox as kern

from support import Case, eventually, kern_cells

SPIN = "while True: pass"


def setting(result):
    return result.fault and (result.fault.type, result.fault.setting)


class SlowCallers(Case):
    def test_a_callback_that_stalls_costs_the_code_no_time_and_no_output(self):
        stalls = [5]
        with kern.Sandbox() as sandbox:
            code = "for number in range(400): print(f'{number:>9999}')"
            result = sandbox.run_code(
                code, timeout_s=4, on_stdout=lambda _: stalls and time.sleep(stalls.pop())
            )
        self.assertEqual((result.fault, result.truncated), (None, False))
        self.assertEqual(result.stdout.split(), [str(number) for number in range(400)])

    def test_nor_does_a_kern_cell_that_is_stopped(self):
        start = "import os, time\nopen('begun', 'w')\nwhile not os.path.exists('go'): time.sleep(0.01)\n"
        jobs = {"print(1)": 2, "print('x' * 4_000_000)": 4_000_001, SPIN: 0}
        with kern.Sandbox(timeout_s=3) as sandbox, ThreadPoolExecutor(3) as threads:
            place, calls = Path(sandbox.workspace), []
            for number, code in enumerate(jobs):
                calls.append(threads.submit(sandbox.run_code, start.replace("begun", str(number)) + code))
            eventually(lambda: len(os.listdir(place)) == len(jobs))
            [cell] = kern_cells()
            os.kill(cell, signal.SIGSTOP)
            try:
                (place / "go").touch()
                time.sleep(6.5)
            finally:
                os.kill(cell, signal.SIGCONT)
            results = [call.result() for call in calls]
        self.assertEqual([setting(result) for result in results], [None, None, ("timeout", "timeout_s")])
        self.assertEqual([len(result.stdout) for result in results], list(jobs.values()))


class Kernels(Case):
    def setUp(self):
        super().setUp()
        self.sandbox = self.use(kern.Sandbox())
        self.kernel = self.use(self.sandbox.kernel())
        self.kernel.run_code("import os, subprocess, threading, time")

    def test_a_timeout_ends_what_the_cell_has_started(self):
        for code in [
            f"subprocess.run('sleep {self.mark} & wait', shell=True)",
            f"os.system('trap \"\" INT; (setsid sleep {self.mark} &)'); time.sleep(60)",
        ]:
            with ThreadPoolExecutor(1) as thread:
                call = thread.submit(self.kernel.run_code, code, timeout_s=2)
                eventually(self.sleepers)
                self.assertEqual(
                    (setting(call.result()), call.result().state_lost), (("timeout", "timeout_s"), False)
                )
            eventually(lambda: not self.sleepers())

    def test_and_spares_an_earlier_cells_server_with_the_workers_that_it_starts(self):
        script = f"read line; sleep {self.mark}; echo ended"
        self.kernel.run_code(f"server = subprocess.Popen({script!r}, shell=True, stdin=-1, bufsize=0)")
        result = self.kernel.run_code("server.stdin.write(b'\\n'); time.sleep(60)", timeout_s=1)
        self.assertEqual(setting(result), ("timeout", "timeout_s"))
        self.assertEqual(self.kernel.run_code("time.sleep(0.2); print(server.poll())").stdout, "None\n")
        self.assertEqual(len(self.sleepers()), 1)

    def test_a_thread_that_prints_between_cells_goes_on_and_the_next_cell_has_the_end_of_it(self):
        place = Path(self.sandbox.workspace)
        self.kernel.run_code("""def talk(size):
    while not os.path.exists(f"go{size}"): time.sleep(0.01)
    print("x" * size + "end")
    open(f"done{size}", "w")""")
        for size, is_cut in (300_000, False), (5_000_000, True):
            self.kernel.run_code(f"threading.Thread(target=talk, args=[{size}]).start()")
            (place / f"go{size}").touch()
            eventually((place / f"done{size}").exists)
            result = self.kernel.run_code("print('own')")
            self.assertEqual((result.stdout[-9:], result.truncated), ("xend\nown\n", is_cut))
            self.assertEqual(len(result.stdout) == size + 8, not is_cut)

    def test_a_huge_error_is_cut(self):
        code = "raise ValueError('a' + 'x' * 30_000_000 + 'z')"
        thrown = "throw new RangeError('a' + 'x'.repeat(30_000_000) + 'z')"
        results = (
            self.kernel.run_code(code),
            self.sandbox.run_code(code),
            self.sandbox.run_code(thrown, language="node"),
        )
        self.assertEqual(
            [result.error.name for result in results], ["ValueError", "ValueError", "RangeError"]
        )
        for result in results:
            self.assertRegex(result.error.value, r"\Aax+\[\.\.\. 29800002 characters cut \.\.\.\]x+z\Z")


class CpuTime(Case):
    def test_it_is_a_limit_of_each_call_and_sleep_is_free(self):
        over = "timeout", "cpu_timeout_s"
        with kern.Sandbox(cpu_timeout_s=0.5, timeout_s=60) as sandbox:
            result = sandbox.run_code(SPIN)
            self.assertEqual(setting(result), over)
            self.assertIn("of CPU time; raise cpu_timeout_s", result.fault.message)
            self.assertGreaterEqual(result.cpu_ms, 500)
            self.assertTrue(sandbox.run_code("import time; time.sleep(0.7)"))
            self.assertEqual(
                setting(sandbox.run_code("import time; time.sleep(9)", timeout_s=0.1)),
                ("timeout", "timeout_s"),
            )
            works = "import time\nt = time.process_time()\nwhile time.process_time() < t + {}: pass".format
            self.assertTrue(sandbox.run_code(works(0.7), cpu_timeout_s=5))
            self.assertEqual(
                setting(sandbox.run(["sh", "-c", "while :; do :; done"], cpu_timeout_s=0.1)), over
            )
            with sandbox.kernel() as kernel:
                self.assertTrue(all(kernel.run_code(works(0.2)) for _ in range(4)))
                result = kernel.run_code(SPIN)
                self.assertEqual((setting(result), result.state_lost), (over, False))
                self.assertTrue(kernel.run_code("t"))
        [job] = kern.run_many([{"code": SPIN, "cpu_timeout_s": 0.1}])
        self.assertEqual(setting(job), over)
