"""Threads, forks, Ctrl-C, and every way in which a caller can end."""

import gc
import os
import random
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import kern_sandbox as kern
from kern_sandbox import _session

from support import Case, children, eventually, kern_cells, processes


class Threads(Case):
    def test_calls_from_eight_threads_are_all_right_and_run_at_once(self):
        sandbox, threads = self.use(kern.Sandbox(prewarm=1)), self.use(ThreadPoolExecutor(8))
        meet = "touch {}; until [ $(ls | wc -l) = 8 ]; do sleep 0.05; done"
        self.assertTrue(all(threads.map(lambda n: sandbox.run(["sh", "-c", meet.format(n)]), range(8))))
        before = children()
        results = threads.map(lambda n: sandbox.run_code(f"print({n})").stdout, range(48))
        self.assertEqual(list(results), [f"{n}\n" for n in range(48)])
        self.assertEqual(children(), before)

    def test_a_burst_takes_one_kern_cell_and_leaves_only_so_many_connections(self):
        sandbox, count = self.use(kern.Sandbox()), 3 * _session.IDLE_MAX
        first, fds, seen = children(), len(os.listdir("/proc/self/fd")), []
        together = threading.Barrier(count, lambda: seen.append(children()), timeout=60)
        with ThreadPoolExecutor(count) as threads:
            calls = threads.map(
                lambda _: sandbox.run(["echo"], on_stdout=lambda _: together.wait()), range(count)
            )
            self.assertTrue(all(calls))
        self.assertEqual((seen, len(kern_cells())), ([first], 1))
        self.assertLess(len(os.listdir("/proc/self/fd")) - fds, count)

    def test_concurrency_bounds_the_calls_that_run_at_once(self):
        sandbox, threads = self.use(kern.Sandbox(concurrency=1)), self.use(ThreadPoolExecutor(4))
        alone = ["sh", "-c", "mkdir taken && sleep 0.1 && rmdir taken"]
        self.assertTrue(all(threads.map(sandbox.run, [alone] * 4)))

    def test_a_callback_that_is_stuck_delays_no_other_call(self):
        sandbox, threads = self.use(kern.Sandbox()), self.use(ThreadPoolExecutor(1))
        stuck, go_on = threading.Event(), threading.Event()
        self.addCleanup(go_on.set)
        flood = ["head", "-c", "8000000", "/dev/zero"]
        slow = threads.submit(sandbox.run, flood, on_stdout=lambda _: (stuck.set(), go_on.wait()))
        self.assertTrue(stuck.wait(60))
        self.assertEqual(len(sandbox.run(flood).stdout), 8_000_000)
        self.assertEqual(sandbox.run(["sleep", "90"], timeout_s=0.1).fault.type, "timeout")
        go_on.set()
        self.assertEqual(len(slow.result().stdout), 8_000_000)

    def test_threads_take_turns_at_a_kernel(self):
        kernel = self.use(self.use(kern.Sandbox()).kernel())
        kernel.run_code("total = 0")
        with ThreadPoolExecutor(4) as threads:
            results = list(
                threads.map(lambda n: kernel.run_code(f"total += 1; print({n})").stdout, range(100))
            )
        self.assertEqual(results, [f"{n}\n" for n in range(100)])
        self.assertEqual(kernel.run_code("total").results[0].text, "100")

    def test_the_thread_that_opened_them_may_end(self):
        with ThreadPoolExecutor(1) as thread:
            sandbox = self.use(thread.submit(kern.Sandbox(prewarm=1).open).result())
            kernel = thread.submit(sandbox.kernel().open).result()
            thread.submit(kernel.run_code, "x = 1").result()
        started = children()
        self.assertTrue(sandbox.run_code("1"))
        self.assertEqual(kernel.run_code("print(x)").stdout, "1\n")
        self.assertEqual(children(), started)

    def test_closing_ends_the_calls_of_other_threads(self):
        with ThreadPoolExecutor(2) as threads:
            with kern.Sandbox() as sandbox:
                calls = [threads.submit(to.run_code, self.sleep) for to in (sandbox, sandbox.kernel().open())]
                eventually(lambda: len(self.sleepers()) == 2)
            self.assertEqual(self.sleepers(), [])
            for call in calls:
                self.assertRaisesRegex(kern.SandboxError, "closed during the call", call.result)

    def test_a_callback_may_close_its_own_kernel_or_sandbox(self):
        sandbox = self.use(kern.Sandbox())
        for target in sandbox.kernel().open(), sandbox:
            with self.assertRaisesRegex(kern.SandboxError, "closed during the call"):
                target.run_code(self.sleep, on_stdout=lambda _, target=target: target.close())
            self.assertEqual(self.sleepers(), [])

    def test_a_caller_with_no_directory_and_no_stdio(self):
        text = f"""
            os.mkdir({str(self.dir / "gone")!r}); os.chdir({str(self.dir / "gone")!r}); os.rmdir("../gone")
            out = os.dup(1)
            os.closerange(0, 3)
            with kern.Sandbox() as sandbox:
                sandbox.write_file("a", "fine")
                os.write(out, sandbox.run(["cat", "a"]).stdout.encode() + sandbox.read_file("a"))
        """
        self.assertEqual(self.output_of(self.script(text)), "finefine")


class Forks(Case):
    def test_children_and_parent_share_the_workspace_but_not_the_kernel(self):
        text = """
            sandbox = kern.Sandbox().open()
            kernel = sandbox.kernel().open()
            kernel.run_code("x = 1")
            for n in range(2):
                if not os.fork():
                    assert all(sandbox.run(["echo", f"{n}{k}"]).stdout == f"{n}{k}\\n" for k in range(3))
                    sandbox.write_file(f"from{n}", "")
                    result = kernel.run_code("x")
                    assert result.state_lost and result.error.name == "NameError"
                    assert not kernel.run_code("1").state_lost
                    if n:
                        sandbox.close()
                    sys.exit()
            print(sandbox.run(["echo", "parent"]).stdout, os.wait()[1], os.wait()[1])
            print(sandbox.run(["ls"]).stdout.split(), kernel.run_code("x").results[0].text)
        """
        self.assertEqual(self.output_of(self.script(text)), "parent\n 0 0\n['from0', 'from1'] 1\n")

    def test_a_child_that_has_made_a_call_outlasts_the_parents_close(self):
        text = """
            sandbox = kern.Sandbox().open()
            sandbox.run(["touch", "a"])
            (joined, has_joined), (closed, has_closed) = os.pipe(), os.pipe()
            if not os.fork():
                sandbox.run(["true"])
                os.write(has_joined, b".")
                os.read(closed, 1)
                print(sandbox.run(["ls"]).stdout)
                sys.exit()
            os.read(joined, 1)
            sandbox.close()
            os.write(has_closed, b".")
            sys.exit(os.wait()[1])
        """
        self.assertEqual(self.output_of(self.script(text)), "a\n\n")

    def test_a_fork_in_the_middle_of_another_threads_calls(self):
        text = """
            import threading, warnings
            warnings.simplefilter("ignore", DeprecationWarning)
            with kern.Sandbox() as sandbox, sandbox.kernel() as kernel:
                started = threading.Event()
                wait = "import os, time; print(1)\\nwhile not os.path.exists('go'): time.sleep(0.01)"
                def call():
                    print(kernel.run_code(wait, on_stdout=lambda _: started.set()).success)
                thread = threading.Thread(target=call)
                thread.start()
                started.wait()
                if not os.fork():
                    os._exit(kernel.run_code("open('go', 'w').close()").exit_code)
                thread.join()
                print(os.wait()[1])
        """
        self.assertEqual(self.output_of(self.script(text)), "True\n0\n")


class Ends(Case):
    def test_garbage_collection_closes(self):
        sandbox = kern.Sandbox(prewarm=1).open()
        workspace, kernel = sandbox.workspace, sandbox.kernel().open()
        kernel.run_code(f"import subprocess; subprocess.Popen(['sleep', '{self.mark}'])")
        eventually(self.sleepers)
        del kernel
        self.assertEqual(self.sleepers(), [])
        kernel = sandbox.kernel().open()
        del sandbox
        gc.collect()
        self.assertTrue(kernel.run_code("open('a', 'w').close()"))
        del kernel
        self.assertFalse(os.path.exists(workspace))

    def test_exit_closes_even_during_a_call(self):
        text = """
            import threading
            sandbox = kern.Sandbox(prewarm=1).open()
            started = threading.Event()
            def call():
                try:
                    sandbox.run_code(SLEEP, on_stdout=lambda _: started.set())
                except kern.SandboxError:
                    pass
            threading.Thread(target=call, daemon=True).start()
            started.wait()
        """
        self.output_of(self.script(text))

    def test_sigkill_leaves_nothing_though_a_forked_child_lives_on(self):
        text = """
            sandbox = kern.Sandbox(prewarm=1).open()
            kernel = sandbox.kernel().open()
            if not os.fork():
                os._exit(len(sys.stdin.read()))
            kernel.run_code(SLEEP)
        """
        caller = self.script(text)
        eventually(self.sleepers)
        below = {pid for pid, parent, _ in processes() if parent in kern_cells(caller.pid)}
        started = {*kern_cells(caller.pid), *below}
        self.assertTrue(below)
        caller.kill()
        eventually(lambda: not any(pid in started and command for pid, _, command in processes()))
        eventually(lambda: not self.sleepers() and not list(self.private.glob("*/*")))


class Interrupt(BaseException):
    pass


def interrupt(*_):
    raise Interrupt


class Interrupts(Case):
    def test_ctrl_c_ends_the_box_and_all_else_goes_on(self):
        text = """
            import signal
            signal.signal(signal.SIGINT, signal.default_int_handler)
            with kern.Sandbox(timeout_s=200) as sandbox, sandbox.kernel() as kernel:
                kernel.run_code("x = 1; import subprocess")
                for target, code in (sandbox, SLEEP), (kernel, "subprocess.run(['sleep', sys.argv])"):
                    try:
                        target.run_code(code.replace("sys.argv", repr(os.environ["MARK"])))
                    except KeyboardInterrupt:
                        print("interrupted", flush=True)
                        input()
                print(sandbox.run(["echo", "on"]).stdout, kernel.run_code("print(x)").stdout)
        """
        caller = self.script(text, start_new_session=True, env={**os.environ, "MARK": self.mark})
        for _ in range(2):
            eventually(self.sleepers)
            os.killpg(caller.pid, signal.SIGINT)  # as a terminal does
            self.assertEqual(caller.stdout.readline(), "interrupted\n")
            eventually(lambda: not self.sleepers())
            print(file=caller.stdin, flush=True)
        self.assertEqual(self.output_of(caller), "on\n 1\n\n")

    def test_ctrl_c_during_setup(self):
        text = f"""
            import signal
            signal.signal(signal.SIGINT, signal.default_int_handler)
            try:
                kern.Sandbox(os.environ["REGISTRY"] + "/kern/small", setup="sleep {self.mark}").open()
            except KeyboardInterrupt:
                print("interrupted")
        """
        caller = self.script(text)
        eventually(self.sleepers)
        caller.send_signal(signal.SIGINT)
        self.assertEqual(self.output_of(caller), "interrupted\n")

    def test_a_cell_that_ignores_the_interrupt_costs_the_state_and_the_next_result_says_so(self):
        kernel = self.use(self.use(kern.Sandbox()).kernel())
        code = "import signal, time; signal.signal(2, signal.SIG_IGN); print(1); time.sleep(90)"
        self.assertRaises(Interrupt, kernel.run_code, code, on_stdout=interrupt)
        self.assertEqual([kernel.run_code("1").state_lost for _ in range(2)], [True, False])

    def test_exceptions_at_any_moment_never_give_a_call_anothers_answer(self):
        sandbox = self.use(kern.Sandbox())
        kernel = self.use(sandbox.kernel())
        self.addCleanup(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, interrupt))
        self.use(warnings.catch_warnings())
        # One can strike between the making of an object and its first use. Python then warns as it drops the
        # object; that no fd is left is checked as for every test.
        warnings.filterwarnings("ignore", "coroutine .* was never awaited")
        warnings.filterwarnings("ignore", "unclosed <socket", ResourceWarning)
        padding = "#" * 400_000
        for number in range(120):
            target = kernel if number % 20 else sandbox
            try:
                signal.setitimer(signal.ITIMER_REAL, 10 ** random.uniform(-5.5, -2))
                target.run_code("print('x' * 300_000)" + padding if number % 3 else "print('stale')")
                signal.setitimer(signal.ITIMER_REAL, 0)
            except Interrupt:
                pass
            self.assertEqual(target.run_code(f"print({number})").stdout, f"{number}\n")
