"""Credentials and repositories that come and go while a sandbox is open."""

import subprocess
import warnings

import kern_sandbox as kern

from support import Case

GIT = "git -c user.name=x -c user.email=x@example.test"


class Guards(Case):
    def setUp(self):
        super().setUp()
        self.work = self.dir / "work"
        self.work.mkdir()

    def put(self, path, text="KEY=secret"):
        """As an editor saves it."""
        (self.work / path).parent.mkdir(parents=True, exist_ok=True)
        (self.work / "saving").write_text(text)
        (self.work / "saving").replace(self.work / path)

    def shell(self, sandbox, script):
        return sandbox.run_code(script, language="sh")

    def test_what_the_sandbox_writes_is_its_own_until_the_host_changes_it(self):
        for settings in {"workspace": self.work}, {}:
            with self.subTest(settings), kern.Sandbox(**settings) as sandbox:
                sandbox.write_file("given/.env", "1")
                made = "echo 2 >.env; mkdir -p a/.ssh; echo 3 >a/.ssh/id_rsa; git init -q repo"
                self.assertTrue(self.shell(sandbox, made))
                sandbox.run_code("import socket; socket.socket(socket.AF_UNIX).bind('s')")
                sandbox.write_file("repo/.git/description", "mine")
                again = self.shell(
                    sandbox,
                    f"cat given/.env .env a/.ssh/id_rsa; test -S s && mv repo moved && {GIT} -C moved commit -q --allow-empty -m 1",
                )
                self.assertEqual((again.stdout, again.exit_code, again.notes), ("12\n3\n", 0, []))
                self.assertEqual(sandbox.read_file(".env"), b"2\n")
                if settings:
                    (self.work / ".env").write_text("KEY=secret")
                    self.assertEqual(self.shell(sandbox, "cat .env").stdout, "")
                    self.assertRaisesRegex(kern.SandboxError, "credentials", sandbox.read_file, ".env")
        with kern.Sandbox(workspace=self.work) as other:
            self.assertEqual(self.shell(other, "cat given/.env; touch moved/.git/x").exit_code, 1)
            self.assertEqual(self.shell(other, "cat given/.env a/.ssh/*").stdout, "")

    def test_a_snapshot_has_the_sandboxes_own_files_and_gives_them_to_another(self):
        self.put("hosts/.env")
        with (
            kern.Sandbox(workspace=self.work) as sandbox,
            self.assertWarnsRegex(RuntimeWarning, "hosts/.env"),
        ):
            self.shell(sandbox, "echo own >.env")
            sandbox.snapshot(self.dir / "s.tgz")
        with kern.Sandbox(workspace=self.dir / "other") as other, warnings.catch_warnings():
            warnings.simplefilter("error")
            other.restore(self.dir / "s.tgz")
            self.assertEqual(self.shell(other, "cat .env */.env").stdout, "own\n")

    def keeps_up(self, run):
        read = "import os; os.system('grep -rs secret .; for d in */.git; do touch $d/x 2>/dev/null && echo $d; done');"
        for number in range(12):
            self.assertEqual(run(read).stdout, "")
            self.put(f"{number}/deep/.env")
            self.put(".env")
            subprocess.run(["git", "init", "-q", self.work / str(number)], check=True)
            self.put(f"{number}/.git/config", "[http]\nextraheader = secret\n")
            result = run(read)
            self.assertEqual((result.stdout, result.state_lost), ("", False))
        self.assertIn("/workspace/.env, ", result.notes[0])

    def test_what_the_host_adds_later_is_guarded(self):
        with kern.Sandbox(workspace=self.work, prewarm=2) as sandbox:
            self.keeps_up(sandbox.run_code)

    def test_also_where_inotify_tells_of_changes(self):
        for number in range(1500):
            self.put(f"many/{number % 30}/{number}", "")
        with kern.Sandbox(workspace=self.work) as sandbox:
            self.keeps_up(sandbox.run_code)

    def test_also_from_a_kernel_which_keeps_its_variables(self):
        for settings in {}, {"warm": False, "args": ["--writable"]}:
            self.work = self.dir / str(len(settings))
            with kern.Sandbox(workspace=self.work, **settings) as sandbox, sandbox.kernel() as kernel:
                kernel.run_code("x = 41")
                self.keeps_up(kernel.run_code)
                self.assertEqual(kernel.run_code("print(x + 1)").stdout, "42\n")

    def test_closing_a_directory_does_not_make_its_files_the_sandboxes_own(self):
        self.put("a/b/.env")
        with kern.Sandbox(workspace=self.work) as sandbox:
            self.shell(sandbox, "mkdir own; chmod 0 a own")
            result = self.shell(sandbox, "chmod 700 a; chmod 700 own && echo opened; cat a/b/.env")
            self.assertEqual(result.stdout, "opened\n")
            (self.work / "a").chmod(0o700)
