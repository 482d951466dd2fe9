"""The disk cap is the sandbox's, counts net growth, and stops only a box that writes."""

import fcntl
import os
import tarfile
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kern_sandbox as kern

from support import Case, eventually

MIB = 1 << 20


def writes(name, size, then=""):
    return f"with open({name!r}, 'wb', 0) as f:\n    for _ in range({size}): f.write(bytes(1 << 20))\n{then}"


def waits_for(name):
    return f"import os, time\nwhile not os.path.exists({name!r}): time.sleep(0.01)\n"


REWRITES = """
import os, shutil
for name in "01234567" * 2:
    shutil.copy(name, "new")
    os.replace("new", name)
"""


def fault(result):
    return result.fault.type if result.fault else result.exit_code


class OnDisk(Case):
    parent = None

    def setUp(self):
        super().setUp()
        self.place = Path(self.use(tempfile.TemporaryDirectory(dir=self.parent)))
        self.workspace = self.place / "workspace"
        self.threads = self.use(ThreadPoolExecutor(4))
        self.sandbox = self.use(kern.Sandbox(workspace=self.workspace, disk_mb=20, timeout_s=120))

    def outcome(self, code):
        return fault(self.sandbox.run_code(code))

    def in_background(self, code):
        """Returns when it is asleep, which it is until the file "go" appears. Then it runs the code."""
        asleep = self.workspace / "asleep"
        future = self.threads.submit(self.outcome, f"open('asleep', 'w')\n{waits_for('go')}{code}")
        eventually(asleep.exists)
        asleep.unlink()
        return future

    def archive(self, size):
        (self.place / "given").write_bytes(bytes(size * MIB))
        with tarfile.open(self.place / "given.tar", "w") as tar:
            tar.add(self.place / "given", "given")
        return self.place / "given.tar"

    def test_only_net_growth_counts(self):
        for name in "01234567":
            self.sandbox.write_file(name, bytes(5 * MIB))
        job = self.in_background(REWRITES)
        (self.workspace / "go").touch()
        (self.place / "elsewhere").write_bytes(bytes(60 * MIB))
        self.assertEqual(job.result(), 0)
        self.assertEqual(
            self.outcome("import os\nfor name in '0123': os.remove(name)\n" + writes("a", 35)), 0
        )
        self.assertEqual(self.outcome(writes("b", 10)), "disk_full")

    def test_the_cap_holds_over_all_calls_and_then_lets_them_read_and_delete(self):
        outcomes = [self.outcome(writes(f"file{number}", 15)) for number in range(4)]
        self.assertEqual(outcomes, [0] + ["disk_full"] * 3)
        self.assertEqual(self.outcome("print(open('file0').read(5 << 20))"), 0)
        self.assertEqual(fault(self.sandbox.run(["cat", "file0"])), 0)
        self.assertEqual(fault(self.sandbox.run_code("rm file*", language="sh")), 0)
        self.assertEqual(self.outcome(writes("again", 15)), 0)

    def test_what_the_caller_adds_stops_nobody_and_uses_none_of_the_cap(self):
        with self.sandbox.kernel() as kernel:
            kernel.run_code(writes("own", 2, "x = 42"))
            sleeper = self.in_background("")
            self.sandbox.restore(self.archive(60))
            self.sandbox.write_file("go", "")
            self.assertEqual(sleeper.result(), 0)
            self.assertEqual(self.outcome(writes("more", 10)), 0)
            self.assertEqual(kernel.run_code("print(x)").stdout, "42\n")

    def test_the_caller_gives_no_room_by_removing_its_own_files(self):
        self.sandbox.write_file("given", bytes(60 * MIB))
        with self.sandbox.kernel() as kernel:
            kernel.run_code("pass")
            (self.workspace / "given").unlink()
            self.assertEqual(fault(kernel.run_code(writes("own", 30))), "disk_full")

    def test_only_a_box_that_writes_is_stopped(self):
        with self.sandbox.kernel() as kernel:
            kernel.run_code(writes("own", 2, "x = 42"))
            sleeper = self.in_background(waits_for("end"))
            writers = [self.in_background(writes(name, 15)) for name in "ab"]
            (self.workspace / "go").touch()
            self.assertIn("disk_full", [writer.result() for writer in writers])
            (self.workspace / "end").touch()
            self.assertEqual(sleeper.result(), 0)
            self.assertEqual(kernel.run_code("print(x)").stdout, "42\n")

    def test_growth_counts_however_it_is_made(self):
        dd = "dd if=/dev/zero of=big bs=1M count=40 2>/dev/null"
        for code in [
            "import os; os.posix_fallocate(os.open('big', os.O_CREAT | os.O_RDWR), 0, 40 << 20)",
            "import mmap; f = open('big', 'w+'); f.truncate(40 << 20)\nmmap.mmap(f.fileno(), 0).write(bytes(40 << 20))",
            f"import os, time; os.system('({dd}) &'); time.sleep(60)",
            f"import os, signal, time; signal.signal(signal.SIGCHLD, signal.SIG_IGN); os.system('{dd}'); time.sleep(60)",
            f"import os, subprocess, time; unreaped = subprocess.Popen('exec {dd}', shell=True); time.sleep(0.2)",
        ]:
            with self.subTest(code):
                self.assertEqual(self.outcome(code), "disk_full")
            (self.workspace / "big").unlink()

    def test_a_writer_beside_many_files_is_stopped_near_the_cap(self):
        for number in range(100_000):
            if number % 1000 == 0:
                (folder := self.workspace / str(number)).mkdir()
                (folder / "first").touch()
            os.link(folder / "first", folder / str(number))
        paced = "import time\nwith open('big', 'wb', 0) as f:\n    for _ in range(300): f.write(bytes(1 << 20)); time.sleep(0.002)"
        self.assertEqual(self.outcome(paced), "disk_full")
        self.assertLess((self.workspace / "big").stat().st_size, 60 * MIB)

    def test_each_job_of_a_batch_has_the_whole_cap(self):
        jobs = [writes("file", size) for size in (15, 15, 30, 15)]
        results = kern.run_many(jobs, disk_mb=20, timeout_s=120)
        self.assertEqual([fault(result) for result in results], [0, 0, "disk_full", 0])


@unittest.skipUnless(os.access("/dev/shm", os.W_OK), "there is no tmpfs to write to")
class OnTmpfs(OnDisk):
    parent = "/dev/shm"


class DuringOneWrite(Case):
    def test_a_box_is_stopped_before_it_is_over(self):
        with kern.Sandbox(disk_mb=20, memory_mb=2048) as sandbox:
            result = sandbox.run_code("open('big', 'wb', 0).write(bytes(900 << 20))")
            self.assertEqual(fault(result), "disk_full")
            self.assertLess(os.path.getsize(f"{sandbox.workspace}/big"), 900 * MIB)


class UnderALargeCap(Case):
    def setUp(self):
        """It goes by free space, so it takes turns with the same test in the other passes."""
        super().setUp()
        turn = os.open(os.environ.get("FIXTURES", "."), os.O_RDONLY)
        self.addCleanup(os.close, turn)
        fcntl.flock(turn, fcntl.LOCK_EX)

    def test_the_volumes_are_first_measured_when_there_is_a_reason(self):
        reserve = "import os; os.posix_fallocate(os.open({!r}, os.O_CREAT | os.O_RDWR), 0, {} << 20)".format
        with kern.Sandbox(disk_mb=1024) as sandbox:
            self.assertEqual(fault(sandbox.run_code("1")), 0)
            with open(f"{sandbox.workspace}/given", "wb") as file:
                os.posix_fallocate(file.fileno(), 0, 100 * MIB)
            self.assertEqual(fault(sandbox.run_code(reserve("first", 600))), 0)
            self.assertEqual(fault(sandbox.run_code(reserve("second", 1200))), "disk_full")

    def test_a_brief_cell_of_a_kernel_counts_too(self):
        with kern.Sandbox(disk_mb=1024) as sandbox, sandbox.kernel() as kernel:
            kernel.run_code("import os; file = os.open('big', os.O_CREAT | os.O_RDWR)")
            self.assertEqual(fault(kernel.run_code("os.posix_fallocate(file, 0, 1800 << 20)")), "disk_full")
