"""AsyncSandbox."""

import asyncio
import os
import threading
import time

import kern_sandbox as kern

from support import Case, children, in_a_loop


class Async(Case):
    async def until_sleeping(self, count=1):
        while len(self.sleepers()) < count:
            await asyncio.sleep(0.01)

    async def cancel(self, task):
        task.cancel()
        with self.assertRaises(asyncio.CancelledError):
            await task

    @in_a_loop
    async def test_calls_run_at_once_and_take_no_threads(self):
        async with kern.AsyncSandbox() as sandbox:
            threads = threading.active_count()
            meet = "touch {0}; until [ $(ls | wc -l) = 4 ]; do sleep 0.02; done; echo {0}"
            results = await asyncio.gather(*(sandbox.run(["sh", "-c", meet.format(n)]) for n in range(4)))
            self.assertEqual([result.stdout for result in results], [f"{n}\n" for n in range(4)])
            self.assertEqual(threading.active_count(), threads)
            result = await sandbox.run_code("cat", language="sh", stdin="é" * (1 << 20))
            self.assertEqual(result.stdout.count("é"), 1 << 20)
            with self.assertRaisesRegex(kern.SandboxError, "unknown language"):
                await sandbox.run_code("1", language="cobol")
        with self.assertRaisesRegex(kern.SandboxError, "not open"):
            await sandbox.run_code("1")

    @in_a_loop
    async def test_files(self):
        async with kern.AsyncSandbox() as sandbox:
            await sandbox.write_file("d/a", "one")
            await sandbox.snapshot(self.dir / "saved")
            await sandbox.write_file("d/a", "other")
            await sandbox.restore(self.dir / "saved")
            self.assertEqual(await sandbox.read_file("d/a"), b"one")
            self.assertEqual(await sandbox.list_files("d"), [kern.FileInfo("d/a", 3)])
            with self.assertRaises(kern.SandboxError):
                await sandbox.read_file("d/a", max_bytes=2)

    @in_a_loop
    async def test_callbacks_may_be_coroutines(self):
        heard = []

        async def slowly(piece):
            await asyncio.sleep(0.01)
            heard.append(piece)

        async with kern.AsyncSandbox(on_stdout=slowly, on_stderr=heard.append) as sandbox:
            await sandbox.run(["sh", "-c", "echo out; echo err >&2"])
        self.assertEqual(sorted(heard), [b"err\n", b"out\n"])

    @in_a_loop
    async def test_the_loop_rests_during_a_slow_callback_and_watches_nothing_after_a_call(self):
        loop, spans = asyncio.get_running_loop(), []

        async def slowly(_):
            began = time.process_time()
            await asyncio.sleep(0.5)
            spans.append(time.process_time() - began)

        def watched():
            return set(loop._selector.get_map())

        before = watched()
        async with kern.AsyncSandbox() as sandbox:
            await sandbox.run(["sh", "-c", "echo out; sleep 0.1"], on_stdout=slowly)
            self.assertLess(max(spans), 0.25)
            await sandbox.write_file("a", "")
            await sandbox.run(["true"])
            self.assertEqual(watched(), before)

    @in_a_loop
    async def test_cancelling_ends_the_box_and_keeps_kern_cell(self):
        async with kern.AsyncSandbox(timeout_s=200) as sandbox:
            started = children()
            for times in 1, 2:
                task = asyncio.ensure_future(sandbox.run_code(self.sleep))
                await self.until_sleeping()
                if times == 2:  # the second ends the wait for the first, as anyio's scopes do
                    task.cancel()
                    await asyncio.sleep(0)
                await self.cancel(task)
                self.assertTrue(times == 2 or not self.sleepers())
                self.assertEqual((await sandbox.run(["echo", "next"])).stdout, "next\n")
                while self.sleepers():
                    await asyncio.sleep(0.01)
                self.assertEqual(children(), started)

    @in_a_loop
    async def test_cancelling_while_the_request_is_half_sent(self):
        async with kern.AsyncSandbox() as sandbox:
            task = asyncio.ensure_future(sandbox.run_code("print('stale')" + " " * (16 << 20)))
            await asyncio.sleep(0)
            await self.cancel(task)
            self.assertEqual((await sandbox.run(["echo", "next"])).stdout, "next\n")

    @in_a_loop
    async def test_cancelling_the_setup(self):
        sandbox = kern.AsyncSandbox(os.environ["REGISTRY"] + "/kern/small", setup=f"sleep {self.mark}")
        task = asyncio.ensure_future(sandbox.open())
        await self.until_sleeping()
        await self.cancel(task)

    @in_a_loop
    async def test_closing_ends_the_calls_of_other_tasks(self):
        sandbox = kern.AsyncSandbox()
        self.assertEqual(await asyncio.gather(sandbox.open(), sandbox.open()), [sandbox] * 2)
        tasks = [asyncio.ensure_future(sandbox.run_code(self.sleep)) for _ in range(2)]
        await self.until_sleeping(2)
        await sandbox.close()
        for outcome in await asyncio.gather(*tasks, return_exceptions=True):
            self.assertRegex(str(outcome), "closed during the call")

    @in_a_loop
    async def test_a_kernel_runs_cells_in_order_and_keeps_its_variables_past_a_cancel(self):
        async with kern.AsyncSandbox() as sandbox, sandbox.kernel() as kernel:
            cells = ["import time; seen = []", *(f"seen.append({n})" for n in range(9))]
            self.assertTrue(all(await asyncio.gather(*map(kernel.run_code, cells))))
            started = asyncio.Event()
            running = asyncio.ensure_future(
                kernel.run_code("print(1); time.sleep(90)", on_stdout=lambda _: started.set())
            )
            waiting = asyncio.ensure_future(kernel.run_code("seen.clear()"))
            await started.wait()
            await self.cancel(waiting)
            await self.cancel(running)
            result = await kernel.run_code("print(*seen)")
            self.assertEqual((result.stdout, result.state_lost), ("0 1 2 3 4 5 6 7 8\n", False))

    @in_a_loop
    async def test_a_cell_that_waits_behind_another_call_is_cancelled_at_once(self):
        async with kern.AsyncSandbox(concurrency=1, timeout_s=200) as sandbox, sandbox.kernel() as kernel:
            await kernel.run_code("x = 1")
            ahead = asyncio.ensure_future(sandbox.run_code(self.sleep))
            await self.until_sleeping()
            cell = asyncio.ensure_future(kernel.run_code("x = 2"))
            self.assertFalse((await asyncio.wait([cell], timeout=0.2))[0])
            await self.cancel(cell)
            await self.cancel(ahead)
            result = await kernel.run_code("print(x)")
            self.assertEqual((result.stdout, result.state_lost), ("1\n", False))

    @in_a_loop
    async def test_load_is_not_the_codes_fault(self):
        burn = "from time import process_time as now\nend = now() + 0.05\nwhile now() < end: pass"
        async with kern.AsyncSandbox(timeout_s=2) as sandbox:
            results = await asyncio.gather(*(sandbox.run_code(burn) for _ in range(64)))
        # Other programs may take the cores, and then the fault must say so.
        for failed in (result for result in results if not result):
            self.assertIn("waiting for a core", failed.fault.message)

    def test_one_sandbox_serves_one_loop_after_another(self):
        sandbox = asyncio.run(kern.AsyncSandbox().open())
        kernel = asyncio.run(sandbox.kernel().open())

        async def twice():
            return await asyncio.gather(kernel.run_code("1"), kernel.run_code("2"), sandbox.run(["true"]))

        self.assertTrue(all([*asyncio.run(twice()), *asyncio.run(twice())]))
        asyncio.run(sandbox.close())
