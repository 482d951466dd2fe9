"""stdin and write_file take their data piece by piece."""

import array
import asyncio
import hashlib
import io
import random

import kern_sandbox as kern

from support import Case, eventually, in_a_loop, processes

DATA = random.Random(1).randbytes(2_500_001)
TEXT = "aé€😀\n" * 250_000


class Dribble(io.BytesIO):
    def read(self, size):
        return super().read(min(size, 1000))


class Broken(io.BytesIO):
    """It fails as a download does, with an error that a dead kern-cell gives too."""

    def read(self, size):
        if piece := super().read(size):
            return piece
        raise ConnectionResetError("the source broke")


def digest(data):
    return hashlib.sha256(data).hexdigest()


class Streams(Case):
    def test_every_kind_of_source_arrives_whole(self):
        sandbox, numbers = self.use(kern.Sandbox()), array.array("i", range(100_000))
        (self.dir / "data").write_bytes(DATA)
        for number, (make, expected) in enumerate(
            [
                (lambda: DATA, DATA),
                (lambda: bytearray(DATA), DATA),
                (lambda: memoryview(numbers), numbers.tobytes()),
                (lambda: memoryview(DATA)[::2], DATA[::2]),
                (lambda: TEXT, TEXT.encode()),
                (lambda: io.StringIO(TEXT), TEXT.encode()),
                (lambda: self.use((self.dir / "data").open("rb")), DATA),
                (lambda: Dribble(DATA), DATA),
                (lambda: b"", b""),
                (io.BytesIO, b""),
            ]
        ):
            with self.subTest(number):
                sandbox.write_file("a", make())
                sums = sandbox.run(["sha256sum", "a", "-"], stdin=make()).stdout.split()[::2]
                self.assertEqual(sums, [digest(expected)] * 2)

    def test_a_source_that_fails_midway_runs_nothing_and_leaves_the_old_file(self):
        sandbox = self.use(kern.Sandbox())
        sandbox.write_file("a", "old")
        for size in 0, 10, len(DATA):
            with self.assertRaisesRegex(ConnectionResetError, "the source broke"):
                sandbox.write_file("a", Broken(DATA[:size]))
            with self.assertRaisesRegex(ConnectionResetError, "the source broke"):
                sandbox.run(["touch", "ran"], stdin=Broken(DATA[:size]))
        self.assertRaisesRegex(kern.SandboxError, "UTF-8", sandbox.write_file, "a", TEXT + "\ud800")
        self.assertEqual(sandbox.run(["sh", "-c", "ls -A; cat a"]).stdout, "a\nold")

    def test_a_caller_that_is_killed_midway_leaves_the_old_file(self):
        workspace = self.dir / "kept"
        text = f"""
            class Stalling:
                pieces = [bytes(1 << 20)]
                def read(self, size):
                    return self.pieces.pop() if self.pieces else input("stalled" + os.linesep)
            sandbox = kern.Sandbox(workspace={str(workspace)!r}).open()
            sandbox.write_file("a", "old")
            sandbox.write_file("a", Stalling())
        """
        caller = self.script(text)
        self.assertEqual(caller.stdout.readline(), "stalled\n")
        caller.kill()
        eventually(lambda: not any(str(workspace) in command for _, _, command in processes()))
        eventually(lambda: not list(self.private.glob("*/*")))
        self.assertEqual({file.name: file.read_bytes() for file in workspace.iterdir()}, {"a": b"old"})

    def test_large_data_is_not_copied(self):
        text = """
            from resource import RUSAGE_SELF, getrusage
            text, data = "x" * 100_000_000, bytearray(b"x") * 100_000_000
            before = getrusage(RUSAGE_SELF).ru_maxrss
            with kern.Sandbox() as sandbox:
                for source in text, data:
                    sandbox.write_file("a", source)
                    assert sandbox.run(["cmp", "a"], stdin=source)
                with open(sandbox.workspace + "/a", "rb") as file:
                    sandbox.write_file("a", file)
                    file.seek(0)
                    assert sandbox.run(["cmp", "a"], stdin=file)
                print(sandbox.list_files()[0].size, getrusage(RUSAGE_SELF).ru_maxrss - before)
        """
        size, growth_kib = map(int, self.output_of(self.script(text)).split())
        self.assertEqual(size, 100_000_000)
        self.assertLess(growth_kib << 10, size / 2)

    @in_a_loop
    async def test_asyncio_takes_its_own_streams_and_cancelling_a_write_leaves_the_old_file(self):
        def stream(ends):
            reader = asyncio.StreamReader()
            reader.feed_data(DATA)
            if ends:
                reader.feed_eof()
            return reader

        async with kern.AsyncSandbox() as sandbox:
            await sandbox.write_file("a", stream(ends=True))
            await sandbox.write_file("b", io.BytesIO(DATA))
            for call in sandbox.write_file("a", stream(False)), sandbox.run(["rm", "a"], stdin=stream(False)):
                with self.assertRaises(asyncio.TimeoutError):
                    await asyncio.wait_for(call, 0.2)
            result = await sandbox.run(["sh", "-c", "sha256sum $(ls -A) -"], stdin=stream(ends=True))
            self.assertEqual(result.stdout.split()[::2], [digest(DATA)] * 3)
