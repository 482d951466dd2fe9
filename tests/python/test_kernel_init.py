"""A kernel's init, its grace and its description; and text for models."""

import threading
import time

import kern_sandbox as kern

from support import Case, eventually, in_a_loop

COUNTS = "runs = open('runs', 'a+'); runs.write('x'); runs.seek(0); count = len(runs.read()); print('noise'); count"
STUBBORN = "import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN); print('deaf', flush=True); time.sleep({})"


class Init(Case):
    def setUp(self):
        super().setUp()
        self.sandbox = self.use(kern.Sandbox(timeout_s=120))

    def test_it_runs_once_for_each_interpreter_and_shows_nothing(self):
        kernel = self.use(self.sandbox.kernel(init=COUNTS))
        self.assertEqual(self.sandbox.read_file("runs"), b"x")
        for death, count in ("", 1), ("import os; os._exit(3)", 2), (STUBBORN.format(60), 3):
            self.assertEqual(kernel.run_code(death, timeout_s=2).state_lost, bool(death))
            result = kernel.run_code("print(count)")
            self.assertEqual((result.stdout, result.results, result.completed), (f"{count}\n", [], True))

    def test_it_runs_again_after_a_death_between_cells(self):
        kernel = self.use(self.sandbox.kernel(init=COUNTS))
        kernel.run_code("import os, threading; threading.Timer(0.1, os._exit, [0]).start()")
        eventually(lambda: kernel.run_code("").state_lost)
        self.assertGreater(int(kernel.run_code("count").results[0].text), 1)

    def test_its_time_is_not_the_cell_s(self):
        kernel = self.use(
            self.sandbox.kernel(init="import os, time; time.sleep(2.2 * os.path.exists('slow'))")
        )
        kernel.run_code("open('slow', 'w'); os._exit(0)")
        self.assertEqual(kernel.run_code("print(1)", timeout_s=2).fault, None)
        kernel.run_code("os._exit(0)")
        self.assertEqual(kernel.run_code("time.sleep(60)", timeout_s=0.1).fault.type, "timeout")

    def test_opening_raises_if_it_fails(self):
        for init, words in ("1 / 0", "ZeroDivisionError"), ("exit(0)", "it exited"), ("while 1: 0", "time"):
            with self.assertRaisesRegex(kern.SandboxError, words) as refusal:
                self.sandbox.kernel(init=init, timeout_s=2).open()
            self.assertEqual(refusal.exception.setting, "init")
        self.assertRaisesRegex(kern.SandboxError, "init must be a string", self.sandbox.kernel(init=1).open)

    def test_a_cell_does_not_run_on_an_init_that_has_failed_and_the_next_tries_again(self):
        kernel = self.use(
            self.sandbox.kernel(init="import os\nif os.path.exists('broken'): exit(0)\nready = 1")
        )
        kernel.run_code("open('broken', 'w'); os._exit(0)")
        result = kernel.run_code("open('ran', 'w')", text=True)
        self.assertEqual(
            (result.success, result.completed, result.state_lost, result.files), (False, False, True, [])
        )
        self.assertIn("init code of a new kernel did not complete", result.text)
        self.sandbox.remove("broken")
        self.assertEqual(kernel.run_code("ready").results[0].text, "1")

    @in_a_loop
    async def test_it_can_call_tools(self):
        init = "from kern import tools; rows = tools.rows()"
        async with (
            kern.AsyncSandbox(tools={"rows": lambda: [1, 2]}) as sandbox,
            sandbox.kernel(init=init) as kernel,
        ):
            await kernel.run_code("import os; os._exit(0)")
            self.assertEqual((await kernel.run_code("rows + tools.rows()")).results[0].text, "[1, 2, 1, 2]")


class Grace(Case):
    def test_a_slow_cell_keeps_its_variables_within_it(self):
        with kern.Sandbox(interrupt_grace_s=60) as sandbox:
            for own, is_lost in (None, False), (0.2, True):
                with sandbox.kernel(interrupt_grace_s=own) as kernel:
                    kernel.run_code("")
                    result = kernel.run_code(STUBBORN.format(2.5), timeout_s=1)
                    self.assertEqual((result.fault.type, result.state_lost), ("timeout", is_lost))

    def test_closing_does_not_wait_for_it(self):
        with kern.Sandbox(interrupt_grace_s=200, timeout_s=200) as sandbox, sandbox.kernel() as kernel:
            closer = threading.Thread(target=kernel.close)
            began = time.monotonic()
            with self.assertRaisesRegex(kern.SandboxError, "closed"):
                kernel.run_code(STUBBORN.format(200), on_stdout=lambda _: closer.ident or closer.start())
            closer.join()
            self.assertLess(time.monotonic() - began, 100)


class Text(Case):
    def test_a_kernel_s_description_says_that_variables_last(self):
        with kern.Sandbox(memory_mb=128) as sandbox, sandbox.kernel(timeout_s=7) as kernel:
            self.assertIn("every call has new variables", sandbox.description)
            self.assertIn("So do Python's variables", kernel.description)
            self.assertIn("7s a call, 128 MiB of memory", kernel.description)

    def test_text_comes_only_when_asked_for(self):
        with kern.Sandbox() as sandbox, sandbox.kernel() as kernel:
            for runs in kern, sandbox, kernel:
                self.assertEqual(runs.run_code("print(1); 6 * 7", text=True).text, "1\n[result]\n42")
                self.assertIsNone(runs.run_code("1").text)
            self.assertEqual(sandbox.run(["sh", "-c", "exit 3"], text={"style": "mcp"}).text, "[exit 3]")
            with self.assertRaisesRegex(kern.SandboxError, "the style must be"):
                sandbox.run_code("", text={"style": "poem"})

    def test_a_process_has_text_too(self):
        with kern.Sandbox(persist=True) as sandbox:
            ended = sandbox.start(["sh", "-c", "exit 3"], text={"style": "process"})
            self.assertEqual(ended.wait().text, "[exit 3]")
            left = sandbox.start(["cat"], text=True)
        self.assertIn("the sandbox was closed", left.wait().text)

    def test_images_come_apart_from_the_text(self):
        png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
        result = kern.run_code(f"display({{'image/png': {png!r}}}, raw=True)", text=True)
        self.assertEqual(result.images, [kern.Image("image/png", png)])
        self.assertNotIn(png, result.text)
