"""Drafts of a sandbox's workspace."""

import os
import random
import shutil
import signal
import stat
import subprocess
from unittest import mock

import kern_sandbox as kern

from support import Case, in_a_loop, processes

NAMES = ["a", "b", "c d", "é"]


def tree(top):
    """Each path's type, mode and contents."""
    found = {}
    for path in top.rglob("*"):
        mode = path.lstat().st_mode
        found[str(path.relative_to(top))] = (
            mode,
            os.readlink(path) if stat.S_ISLNK(mode) else None if stat.S_ISDIR(mode) else path.read_bytes(),
        )
    return found


def files_of(found):
    return {path: state for path, state in found.items() if stat.S_ISREG(state[0])}


def random_edits(rng, count):
    """A shell script. Most of its steps meet what is there, and some fail."""

    def path():
        return "'" + "/".join(rng.choices(NAMES, k=rng.choice([1, 1, 2, 2, 3]))) + "'"

    steps = [
        "echo {n} >{a}",
        "echo {n} >>{a}",
        ": >>{a}",
        "mkdir -p {a}",
        "mkdir -p {a} && echo {n} >{a}/a",
        "rm -rf {a}",
        "rm -rf {a}; mkdir {a}",
        "rm -rf {a}; echo {n} >{a}",
        "rm -rf {a}; ln -s nowhere/at/all {a}",
        "test -e {b} || mv -T {a} {b}",
        "test -f {a} && cp {a} {b}",
        "test -f {a} && sed -i s/1/2/ {a}",
        "chmod {mode} {a}",
    ]
    lines = [
        rng.choice(steps).format(a=path(), b=path(), n=rng.randrange(20), mode=rng.choice([700, 750, 755]))
        for _ in range(count)
    ]
    return "umask 022; exec 2>/dev/null\n" + "\n".join(f"({line})" for line in lines) + "\ntrue"


class Drafts(Case):
    def setUp(self):
        super().setUp()
        self.work = self.dir / "work"
        (self.work / "src").mkdir(parents=True)
        (self.work / "src/a").write_text("real")
        self.use(mock.patch.dict(os.environ, KERN_HOME=str(self.dir / "store")))

    def open(self, **settings):
        sandbox = self.use(kern.Sandbox(project=self.work, draft=True, **settings))
        self.addCleanup(sandbox.discard)
        return sandbox

    def listed(self, files):
        return [f"{file.change} {file.path}" for file in files]

    def test_calls_file_calls_and_snapshots_see_the_draft(self):
        sandbox = self.open()
        sandbox.write_file(self.work / "given.py", "VALUE = 1")
        result = sandbox.run_code(
            "import given, os; open(__file__).close(); os.remove('src/a'); open('b', 'w').write('22')"
        )
        self.assertEqual((self.listed(result.files), result.deleted), (["created b"], ["src/a"]))
        self.assertEqual([file.path for file in sandbox.list_files()], ["b", "given.py"])
        self.assertEqual(sandbox.changes()[0], kern.FileInfo("b", 2, "created"))
        self.assertEqual(self.listed(sandbox.changes()), ["created b", "created given.py", "deleted src/a"])
        self.assertIn("--- a/src/a\n+++ /dev/null\n", sandbox.diff())
        sandbox.snapshot(self.dir / "s.tgz")
        sandbox.discard()
        self.assertEqual((sandbox.changes(), sandbox.diff(), sandbox.read_file("src/a")), ([], "", b"real"))
        sandbox.restore(self.dir / "s.tgz")
        sandbox.apply([])
        self.assertEqual(os.listdir(self.work), ["src"])
        sandbox.apply("b")
        self.assertEqual((sorted(os.listdir(self.work)), sandbox.read_file("b")), (["b", "src"], b"22"))

    def test_a_module_in_the_draft_shadows_one_that_a_template_has(self):
        sandbox = self.open()
        for _ in range(6):
            result = sandbox.run_code("import colorsys; print(hasattr(colorsys, 'MINE'))")
        self.assertEqual((result.stdout, result.started), ("False\n", "forked"))
        sandbox.write_file("colorsys.py", "MINE = 1")
        self.assertEqual(
            sandbox.run_code("import colorsys; print(hasattr(colorsys, 'MINE'))").stdout, "True\n"
        )

    def test_calls_and_kernels_see_what_the_host_saves_meanwhile_but_no_credentials(self):
        sandbox = self.open(prewarm=2)
        kernel = self.use(sandbox.kernel())
        read = "import os; os.system('cat src/a .env; ls');"
        for number in range(4):
            for name in "src/a", ".env":
                (self.dir / "saving").write_text(str(number))
                (self.dir / "saving").replace(self.work / name)
            (self.work / f"n{number}").touch()
            for runner in sandbox, kernel:
                result = runner.run_code(read)
                names = [f"n{earlier}" for earlier in range(number + 1)]
                self.assertEqual(
                    (result.stdout, result.files), (f"{number}" + "\n".join([*names, "src\n"]), [])
                )

    def test_a_kernel_writes_on_after_apply_to_a_file_and_a_directory_that_it_holds(self):
        sandbox = self.open()
        kernel = self.use(sandbox.kernel())
        kernel.run_code("import os; os.chdir('src'); log = open('log', 'wb', 0); log.write(b'1')")
        sandbox.apply()
        self.assertTrue(kernel.run_code("log.write(b'2'); open('new', 'w').close()"))
        self.assertEqual(self.listed(sandbox.changes()), ["modified src/log", "created src/new"])
        sandbox.apply()
        self.assertEqual((self.work / "src/log").read_text(), "12")

    def test_a_conflict_raises_and_what_is_withheld_warns(self):
        sandbox = self.open()
        sandbox.run_code("echo draft >src/a; ln -s / out", language="sh")
        self.assertIn("lead out", sandbox.changes()[0].withheld)
        (self.work / "src/a").write_text("host")
        self.assertRaisesRegex(kern.SandboxError, "nothing was applied.*\n  src/a$", sandbox.apply)
        (self.work / "src/a").write_text("draft\n")
        self.assertWarnsRegex(RuntimeWarning, "out .it is a symlink", sandbox.apply)

    def test_it_outlives_its_sandbox_which_says_where_it_is(self):
        script = self.script(
            f"""
            with kern.Sandbox(workspace={str(self.work)!r}, draft=True) as sandbox:
                sandbox.write_file("kept", "1")
            """
        )
        self.assertIn(f"kern draft diff {self.work}", script.communicate(timeout=120)[1])
        self.assertEqual(self.open().read_file("kept"), b"1")

    def test_it_outlives_its_keeper_and_its_kern_cell(self):
        sandbox = self.open()
        for title in "kern-draft", "\0cell\0":
            sandbox.run_code("echo 1 >>count", language="sh")
            for pid, _, command in list(processes()):
                if title in command and self.is_ours(pid):
                    os.kill(pid, signal.SIGKILL)
        self.assertEqual(sandbox.run(["cat", "count"]).stdout, "1\n1\n")

    def is_ours(self, pid):
        """Only the processes that this test has started have its store."""
        try:
            with open(f"/proc/{pid}/environ", "rb") as environment:
                return f"KERN_HOME={self.dir}/store\0".encode() in environment.read()
        except OSError:
            return False

    @in_a_loop
    async def test_a_private_workspace_can_have_one_too(self):
        async with kern.AsyncSandbox(draft=True) as sandbox:
            await sandbox.write_file("f", "good")
            await sandbox.apply()
            await sandbox.run(["rm", "f"])
            await sandbox.discard()
            self.assertEqual(await sandbox.read_file("f"), b"good")
            await sandbox.write_file("g", "goes with the sandbox")
        self.assertFalse((self.dir / "store/drafts").exists())
        async with kern.AsyncSandbox() as sandbox:
            with self.assertRaisesRegex(kern.SandboxError, "draft=True"):
                await sandbox.changes()

    def test_random_edits_through_a_draft_give_what_they_give_directly(self):
        direct = self.dir / "direct"
        shutil.copytree(self.work, direct)
        sandbox = self.open()
        for seed in range(int(os.environ.get("DRAFT_SEEDS", "25"))):
            rng = random.Random(seed)
            real = tree(self.work)
            for _ in range(rng.randint(1, 3)):
                script, before = random_edits(rng, rng.randint(1, 25)), files_of(tree(direct))
                subprocess.run(["sh", "-c", script], cwd=direct, check=True)
                result, after = sandbox.run_code(script, language="sh"), files_of(tree(direct))
                self.assertEqual(result.deleted, sorted(before.keys() - after.keys()), seed)
                changed = {path for path, state in after.items() if before.get(path) != state}
                self.assertLessEqual(changed, {file.path for file in result.files}, seed)
            self.assertEqual(tree(self.work), real, seed)
            if seed % 5 == 4:
                sandbox.discard()
                shutil.rmtree(direct)
                shutil.copytree(self.work, direct, symlinks=True)
            else:
                changes = sandbox.changes()
                sandbox.apply([change.path for change in rng.sample(changes, len(changes) // 3)])
                sandbox.apply()
            self.assertEqual((tree(self.work), sandbox.changes()), (tree(direct), []), seed)

    def test_an_apply_that_is_killed_at_any_step_can_be_finished(self):
        start = "mkdir -p dir/sub gone; for f in file dir/sub/f gone/f edited; do echo 1 >$f; done"
        edits = "rm -r file dir gone; mkdir -p file/sub; echo 2 | tee file/sub/f dir edited; ln -s dir link; chmod 750 file"
        direct = self.dir / "direct"
        direct.mkdir()
        subprocess.run(
            ["sh", "-c", f"umask 022; {start}; {edits}"], cwd=direct, check=True, capture_output=True
        )
        kills = 0
        for call in "unlinkat", "mkdirat", "linkat", "renameat,renameat2", "symlinkat", "syncfs":
            for nth in range(1, 13):
                shutil.rmtree(self.work)
                self.work.mkdir()
                subprocess.run(["sh", "-c", f"umask 022; {start}"], cwd=self.work, check=True)
                run = [
                    "kern",
                    "run",
                    "--project",
                    self.work,
                    "--draft",
                    "host",
                    "sh",
                    "-c",
                    f"umask 022; {edits}",
                ]
                subprocess.run(run, check=True, capture_output=True)
                apply = ["kern", "draft", "apply", self.work]
                killer = ["strace", "-o", os.devnull, "-e", f"inject={call}:signal=KILL:when={nth}"]
                was_killed = subprocess.run([*killer, *apply], check=False).returncode != 0
                second = subprocess.run(apply, check=False, capture_output=True, text=True)
                self.assertEqual(second.returncode, 0, (call, nth, second.stderr))
                self.assertEqual(tree(self.work), tree(direct), (call, nth))
                kills += was_killed
                if not was_killed:
                    break
        self.assertGreater(kills, 20)
