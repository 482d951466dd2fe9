"""A sandbox with a name outlives its clients."""

import asyncio
import fcntl
import os
import signal
import subprocess
from pathlib import Path

import kern_sandbox as kern

from support import Lasting, eventually, in_a_loop, kern_cells, sh


class Named(Lasting):
    def setUp(self):
        super().setUp()
        self.name = f"test-{self.mark}"
        self.settings = {"name": self.name, "persist_ttl_s": 120, "timeout_s": 120}
        self.addCleanup(lambda: kern.Sandbox(name=self.name).destroy())

    def listed(self):
        return [info for info in kern.Sandbox.list() if info.name == self.name]

    def test_another_process_finds_what_a_killed_one_left(self):
        maker = self.script(f"""
            sandbox = kern.Sandbox(**{self.settings}, memory_mb=200, env={{"A": "a"}}).open()
            sandbox.write_file("/tmp/note", "kept")
            print(sandbox.start(["sleep", "{self.mark}"]).pid, sandbox.get_host(8000), flush=True)
            input()
        """)
        pid, host = maker.stdout.readline().split()
        maker.kill()
        maker.wait()
        with kern.Sandbox.connect(self.name) as sandbox:
            self.assertEqual(
                (sandbox.name, sandbox.persist, sandbox.image, sandbox.memory_mb, sandbox.env),
                (self.name, True, "host", 200, {"A": "a"}),
            )
            self.assertTrue(os.path.isdir(sandbox.workspace))
            self.assertEqual(sh(sandbox, f"kill -0 {pid} && echo $A $(cat /tmp/note)").stdout, "a kept\n")
            self.assertEqual(sandbox.run_code("1").started, "forked")
        (info,) = self.listed()
        self.assertEqual((info.image, info.ports), ("host", {8000: host}))
        self.assertTrue(info.processes >= 1 and info.memory_bytes > 0 and info.age_s >= 0, info)
        with sandbox:
            self.assertEqual(sandbox.read_file("/tmp/note"), b"kept")
        sandbox.destroy()
        self.assertEqual((self.listed(), self.sleepers()), ([], []))
        self.assertRaisesRegex(kern.SandboxError, self.name, sandbox.open)

    def test_the_shell_reaches_the_same_sandbox(self):
        subprocess.run(["kern", "start", self.name, "--persist-ttl=120", "--timeout=120", "host"], check=True)
        subprocess.run(["kern", "enter", self.name, "touch", "/tmp/made"], check=True)
        self.assertEqual(self.open(**self.settings).stat("/tmp/made").size, 0)

    def test_other_settings_and_bad_names_are_errors(self):
        self.assertRaisesRegex(kern.SandboxError, self.name, kern.Sandbox.connect, self.name)
        self.assertRaisesRegex(kern.SandboxError, "name", kern.Sandbox.connect, None)
        self.assertRaisesRegex(kern.SandboxError, "name", kern.Sandbox, name="../a")
        self.assertTrue(self.use(kern.Sandbox(**self.settings)).persist)
        with self.assertRaisesRegex(kern.SandboxError, "memory_mb is 512 MiB there, and 64") as caught:
            self.open(**self.settings, memory_mb=64)
        self.assertEqual(caught.exception.setting, "memory_mb")

    def test_closing_leaves_a_process_running_and_ends_the_wait_for_it(self):
        with self.open(**self.settings) as sandbox:
            process = sandbox.start(["sleep", self.mark])
        self.assertRaisesRegex(kern.SandboxError, "was closed", process.wait, 60)
        self.assertTrue(sh(self.open(**self.settings), f"kill -0 {process.pid}"))

    def test_one_that_has_ended_is_never_replaced_unasked(self):
        sandbox = self.open(**self.settings)
        kernel, process = self.use(sandbox.kernel()), sandbox.start(["cat"])
        sandbox.write_file("old", "")
        kern.Sandbox.connect(self.name).destroy()
        self.assertEqual(process.wait(60).fault.type, "killed")
        process.kill()
        for call in (
            lambda: sandbox.run(["true"]),
            lambda: sandbox.start(["true"]),
            lambda: sandbox.read_file("old"),
            lambda: sandbox.get_host(80),
            lambda: kernel.run_code("1"),
        ):
            self.assertRaisesRegex(kern.SandboxError, f"{self.name} has ended", call)
        self.assertEqual(self.listed(), [])
        sandbox.close()
        self.assertEqual(sandbox.open().list_dir(), [])

    def test_it_ends_by_itself_but_not_while_it_is_open(self):
        sandbox = self.open(name=self.name, persist_ttl_s=1)
        sh(sandbox, f"sleep {self.mark} &")
        self.assertRaises(kern.WaitTimeout, sandbox.start(["cat"]).wait, 2)
        self.assertEqual((len(self.listed()), len(self.sleepers())), (1, 1))
        sandbox.close()
        eventually(lambda: not self.listed() and not self.sleepers())

    def test_the_death_of_the_clients_kern_cell_loses_nothing(self):
        sandbox = self.open(**self.settings)
        cat = sandbox.start(["cat"])
        os.kill(*kern_cells(), signal.SIGKILL)
        self.assertFalse(sandbox.run(["true"]).state_lost)
        self.assert_echoes(cat)

    def test_a_forked_child_is_a_client_too(self):
        script = self.script(f"""
            with kern.Sandbox(**{self.settings}) as sandbox:
                if not os.fork():
                    sandbox.write_file("/tmp/a", sandbox.run(["echo", "child"]).stdout)
                    sys.exit()
                os.wait()
                print(sandbox.run(["cat", "/tmp/a"]).stdout, end="")
        """)
        self.assertEqual(self.output_of(script), "child\n")

    def test_without_a_name_it_is_not_listed_and_destroy_closes(self):
        sandbox = self.open()
        self.assertTrue(all(info.name for info in kern.Sandbox.list()))
        sandbox.destroy()
        self.assertRaisesRegex(kern.SandboxError, "not open", sandbox.run, ["true"])

    @in_a_loop
    async def test_with_asyncio(self):
        async with kern.AsyncSandbox(**self.settings) as sandbox:
            await sandbox.write_file("/tmp/a", "kept")
        async with await kern.AsyncSandbox.connect(self.name) as sandbox:
            self.assertEqual(await sandbox.read_file("/tmp/a"), b"kept")
            self.assertIn(self.name, [info.name for info in await kern.AsyncSandbox.list()])
            await sandbox.destroy()
        self.assertEqual(self.listed(), [])

    @in_a_loop
    async def test_one_whose_opening_was_cancelled_can_be_destroyed(self):
        names = Path(os.environ["KERN_HOME"], "sandboxes")
        names.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The sandbox's process needs this lock to take its name, so the cancel comes before that.
        lock = os.open(names, os.O_RDONLY)
        fcntl.flock(lock, fcntl.LOCK_EX)
        sandbox = kern.AsyncSandbox(**self.settings)
        opening = asyncio.ensure_future(sandbox.open())
        await asyncio.sleep(0.5)
        opening.cancel()
        asyncio.get_running_loop().call_later(0.5, os.close, lock)
        with self.assertRaises(asyncio.CancelledError):
            await opening
        await sandbox.destroy()
        await asyncio.sleep(1)
        self.assertEqual(self.listed(), [])
