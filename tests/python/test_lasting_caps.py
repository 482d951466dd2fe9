"""The caps of a lasting sandbox. Each excess is bounded, so that it is harmless if the cap fails."""

import os
import tempfile

from support import Lasting, eventually, sh

HOG = "import time; held = b'x' * (300 << 20); time.sleep(60)"
FORKS = """
import os, time
for made in range(100):
    try:
        if not os.fork():
            time.sleep(60)
            os._exit(0)
    except BlockingIOError:
        print("refused", flush=True)
        break
time.sleep(60)
"""


class WithCgroup(Lasting):
    def test_at_the_memory_cap_the_largest_goes_and_the_rest_live_on(self):
        sandbox = self.open(memory_mb=96)
        server = sandbox.start(["cat"])
        for result in sandbox.run_code(HOG), sandbox.start(["python3", "-c", HOG]).wait():
            self.assertEqual((result.fault.type, result.fault.setting), ("oom", "memory_mb"))
            self.assertFalse(result.state_lost)
        self.assert_echoes(server)

    def test_a_victim_that_was_left_in_the_background_gets_a_note(self):
        sandbox, notes = self.open(memory_mb=96), []
        server = sandbox.start(["cat"])
        self.assertTrue(sh(sandbox, f'(until [ -e go ]; do sleep 0.01; done; python3 -c "{HOG}") &'))
        sandbox.write_file("go", "")
        eventually(lambda: notes.extend(sandbox.run(["sleep", "0.1"]).notes) or "memory_mb" in "".join(notes))
        self.assert_echoes(server)

    def test_at_the_pid_cap_forks_fail_or_the_call_goes_and_the_sandbox_stays_usable(self):
        sandbox, said = self.open(pids=32), bytearray()
        server = sandbox.start(["cat"])
        forker = sandbox.start(["python3", "-c", FORKS], on_stdout=said.extend)
        eventually(lambda: said or forker.poll() is not None)
        if said:
            self.assertTrue(sandbox.run(["true"]))
            forker.kill()
        else:
            self.assertEqual(forker.wait().fault.setting, "pids")
        forker.wait()
        eventually(lambda: sh(sandbox, "true | true"))
        self.assert_echoes(server)

    def test_at_the_disk_cap_the_writer_goes(self):
        for path in "big", "/tmp/big", "/big":
            with self.subTest(path), self.open(disk_mb=16, writable=True) as sandbox:
                server = sandbox.start(["cat"])
                result = sh(sandbox, f"head -c 64M /dev/zero >{path}; sleep 60")
                self.assertEqual((result.fault.type, result.fault.setting), ("disk_full", "disk_mb"))
                self.assertTrue(sandbox.run(["rm", path]))
                self.assertTrue(sh(sandbox, f"echo small >{path}"))
                self.assert_echoes(server)

    def test_what_others_write_to_the_filesystem_is_not_held_against_a_writable_root(self):
        sandbox = self.open(disk_mb=16, writable=True)
        self.assertEqual(sh(sandbox, "head -c 64M /dev/zero >/big; sleep 60").fault.type, "disk_full")
        reader = sandbox.start(["cat"])
        with tempfile.TemporaryFile(dir=self.private) as other:
            os.posix_fallocate(other.fileno(), 0, 128 << 20)
            self.assert_echoes(reader)


class UnderTheWatchdog(WithCgroup):
    def setUp(self):
        super().setUp()
        os.environ["KERN_CGROUP"] = "none"
