"""What only the Python package does. What every front end does is in tests/cases."""

import dataclasses
import inspect
import logging
import os
import pickle
import pty
import shutil
import socket
import subprocess
import sys
import typing
from pathlib import Path
from unittest import mock

import kern_sandbox as kern
from kern_sandbox import _binary

from support import Case, processes


class Package(Case):
    def test_import_loads_no_other_module_and_every_name_resolves(self):
        code = "import sys; had = set(sys.modules); import kern_sandbox; print(*set(sys.modules) - had)"
        self.assertEqual(subprocess.check_output([sys.executable, "-c", code]), b"kern_sandbox\n")
        for name in kern.__all__:
            self.assertIn(name, dir(kern))
            getattr(kern, name)
        self.assertFalse(hasattr(kern, "nothing"))

    def test_a_first_call_sends_its_request_before_it_loads_what_is_slow(self):
        code = "import sys; from kern_sandbox import run_code;"
        code += "print({'typing', 'dataclasses'} & set(sys.modules))"
        self.assertEqual(subprocess.check_output([sys.executable, "-S", "-c", code]), b"set()\n")

    def test_the_version_is_the_binarys(self):
        self.assertEqual(
            subprocess.check_output(["kern", "--version"], text=True), f"kern {kern.__version__}\n"
        )

    def test_both_classes_take_the_same_arguments(self):
        for blocking, awaited in (
            (kern.Sandbox, kern.AsyncSandbox),
            (kern.Kernel, kern.AsyncKernel),
            (kern.Process, kern.AsyncProcess),
        ):
            names = [name for name in dir(blocking) if not name.startswith("_") and name != "as_async"]
            self.assertEqual(names, [name for name in dir(awaited) if not name.startswith("_")])
            for name in (name for name in names if callable(getattr(blocking, name))):
                self.assertFalse(inspect.iscoroutinefunction(getattr(blocking, name)))
                both = (inspect.signature(getattr(kind, name)).parameters for kind in (blocking, awaited))
                self.assertEqual(*both)

    def test_results_are_plain_dataclasses(self):
        names = [field.name for field in dataclasses.fields(kern.ExecutionResult)]
        self.assertEqual(
            " ".join(names[:8]), "stdout stderr exit_code duration_ms fault files truncated results"
        )
        self.assertEqual(list(typing.get_type_hints(kern.ExecutionResult)), names)
        self.assertTrue(kern.ExecutionResult("", "", 0, 1))
        self.assertFalse(kern.ExecutionResult("", "", 1, 1))
        self.assertFalse(kern.ExecutionResult("", "", 0, 1, kern.SandboxFault("oom", "")).success)
        self.assertTrue(issubclass(kern.MountRefused, kern.SandboxError))
        error = pickle.loads(pickle.dumps(kern.MountRefused("x", setting="mounts")))
        self.assertIsInstance(error, RuntimeError)
        self.assertEqual((str(error), error.setting), ("x", "mounts"))

    def test_a_result_gives_each_format(self):
        texts = {"text/plain": "t", "text/html": "h", "text/markdown": "m", "image/svg+xml": "s"}
        data = {**texts, "application/json": "{}", "image/png": "cG5n", "image/jpeg": "anBn"}
        names = "text", "html", "markdown", "svg", "json", "png", "jpeg"
        self.assertEqual(
            [getattr(kern.Result(data), name) for name in names], [*"thms", "{}", b"png", b"jpg"]
        )
        self.assertEqual([getattr(kern.Result({}), name) for name in names], [None] * 7)
        self.assertEqual(kern.Result(data).formats(), list(data))
        self.assertIsNone(kern.Result({"image/png": "a"}).png)


class Binary(Case):
    def test_it_is_kern_bin_then_the_bundled_one_then_the_one_on_path(self):
        real = shutil.which("kern")
        named, bundled = self.dir / "named", self.dir / "kern"
        self.use(mock.patch.object(_binary, "BUNDLED", str(bundled)))

        def found():
            path, environment = _binary.locate()
            return path, environment.get(b"KERN_PREFER_INSTALLED")

        self.assertEqual(found(), (real, None))
        bundled.symlink_to(real)
        self.assertEqual(found(), (str(bundled), b"1"))
        self.assertEqual(kern.run_code("env | grep -c KERN_", language="sh").stdout, "0\n")
        named.symlink_to(real)
        os.environ["KERN_BIN"] = str(named)
        self.assertEqual(found(), (str(named), None))
        named.unlink()
        self.assertRaisesRegex(kern.SandboxError, "KERN_BIN is .*named, which is no executable", kern.Sandbox)
        del os.environ["KERN_BIN"]
        bundled.unlink()
        os.environ["PATH"] = str(self.dir)
        self.assertRaisesRegex(kern.SandboxError, "no kern binary.*set KERN_BIN", kern.run_code, "1")

    def test_one_that_is_not_kern_is_an_error(self):
        os.environ["KERN_BIN"] = "false"
        self.assertRaisesRegex(
            kern.SandboxError, "kern-cell exited with code 1 before it answered", kern.Sandbox
        )

    def test_one_of_another_protocol_is_named_with_the_remedy(self):
        fake = self.dir / "fake"
        os.environ["KERN_BIN"] = str(fake)
        for answer, spoken in [
            ('"event":"error","kind":"usage","message":"unknown setting protocol"', "an older one"),
            ('"event":"ready","image":"host"', "an older one"),
            ('"event":"error","kind":"protocol","message":"too old","protocol":3', "protocol 3"),
        ]:
            fake.write_text(f"#!/bin/sh\nread line; echo '{{{answer}}}'\n")
            fake.chmod(0o755)
            said = f"kern_sandbox {kern.__version__} speaks protocol 2, but {fake} speaks {spoken};.*KERN_BIN"
            self.assertRaisesRegex(kern.SandboxError, said, kern.Sandbox)
            self.assertRaisesRegex(kern.SandboxError, said, kern.run_code, "1")

    def test_off_linux_it_imports_and_says_what_is_needed(self):
        text = """
            import asyncio, socket, subprocess
            del os.register_at_fork, os.O_PATH, os.environb, socket.MSG_NOSIGNAL
            sys.modules["fcntl"] = None
            from kern_sandbox import *
            for sys.platform, call in ("win32", Sandbox), ("darwin", lambda: run_code("1")):
                try:
                    call()
                except SandboxError as error:
                    print(error)
        """
        self.assertRegex(
            self.output_of(self.script(text)), r"^kern needs a Linux kernel.*WSL2.*\n.*Linux VM.*\n$"
        )

    def test_the_mcp_command_becomes_the_server(self):
        start = "sys.argv[1:] = ['--help']; from kern_sandbox._binary import mcp_main; mcp_main()"
        self.assertIn("usage: kern-mcp", self.output_of(self.script(start)))
        failed = self.script(start, env={**os.environ, "KERN_BIN": "/none"})
        self.assertRegex(failed.communicate()[1], r"^kern-mcp: KERN_BIN is /none[^\n]*\n$")


class Settings(Case):
    def test_each_is_an_attribute_and_the_constructor_makes_nothing(self):
        sandbox = kern.Sandbox(workspace=self.dir / "new")
        for name, parameter in inspect.signature(kern.Sandbox).parameters.items():
            given = {"image": "host", "workspace": self.dir / "new"}
            self.assertEqual(getattr(sandbox, name), given.get(name, parameter.default))
        self.assertEqual(os.listdir(self.dir), ["private"])
        del os.environ["KERN_IMAGE"]
        self.assertEqual(kern.Sandbox().image, "python:3.12-slim")

    def test_bad_ones_raise_in_the_constructor_and_name_themselves(self):
        bad = [("timeout_s", None), ("timeout_s", float("inf")), ("memory_mb", "much"), ("network", "no")]
        bad += [("env", {"A": object()}), ("env", {"A": "\ud800"}), ("egress_allow", iter(["a.example"]))]
        bad += [("cap_drop", ()), ("concurrency", 0)]
        for name, value in bad:
            with self.subTest(name=name, value=value):
                with self.assertRaisesRegex(kern.SandboxError, name) as caught:
                    kern.Sandbox(**{name: value})
                self.assertEqual(caught.exception.setting, name)
        self.assertRaisesRegex(kern.SandboxError, "on_stdout", kern.Sandbox, on_stdout=sys.stdout)
        self.assertRaises(kern.MountRefused, kern.Sandbox, mounts={"/etc": "/host"})
        self.assertRaises(kern.MountRefused, kern.run_code, "1", workspace="/")
        self.assertRaises(kern.MountRefused, kern.Sandbox, mounts={"/no/such/source": "/host"})
        self.assertEqual(kern.run_code("print(1)", security_profile=None).stdout, "1\n")
        self.assertRaises(TypeError, kern.run_code, "1", memory=1)

    def test_a_fault_names_its_setting_and_other_programs_keep_their_words(self):
        sandbox = self.use(kern.Sandbox(memory_mb=48))
        self.assertEqual(sandbox.run_code("bytearray(200 << 20)").fault.setting, "memory_mb")
        self.assertEqual(sandbox.run(["sleep", "90"], timeout_s=0.1).fault.setting, "timeout_s")
        fault = sandbox.run(["--memory"]).fault
        self.assertEqual((fault.type, fault.setting), ("exec_failed", None))
        self.assertIn("cannot run --memory", fault.message)
        setup = "echo pip --time''out 60; false"
        failing = kern.Sandbox(os.environ["REGISTRY"] + "/kern/small", setup=setup)
        self.assertRaisesRegex(kern.SandboxError, "pip --timeout 60", failing.open)

    def test_paths_may_be_objects_and_values_are_on_no_command_line(self):
        (self.dir / "in").write_text("hello")
        mounts, env = {self.dir / "in": (Path("/in"), "ro")}, {"TOKEN": f"secret{self.mark}"}
        seen = []

        def look(_):
            seen.append([command for _, _, command in processes() if env["TOKEN"] in command])

        with kern.Sandbox(
            mounts=mounts, env=env, tmpfs={"/scratch"}, args=["--hostname", "other"]
        ) as sandbox:
            code = "echo $(cat /in) $TOKEN $HOSTNAME /scratch/*; sleep 0.1"
            result = sandbox.run_code(code, language="sh", on_stdout=look)
            self.assertEqual((result.stdout, seen), (f"hello {env['TOKEN']} other /scratch/*\n", [[]]))
            self.assertEqual(sandbox.run([Path("/bin/cat"), Path("/in")]).stdout, "hello")

    def test_progress_is_logged_or_shown_at_a_terminal_and_a_failed_setup_raises_on_entry(self):
        image = os.environ["REGISTRY"] + "/kern/small"
        os.environ["KERN_HOME"] = str(self.dir / "store")
        sandbox = kern.Sandbox(image, setup="echo no luck >&2; exit 3")
        with self.assertLogs("kern_sandbox", logging.INFO) as logs:
            self.assertRaisesRegex(kern.SandboxError, "no luck", sandbox.open)
        self.assertIn("kern/small", "\n".join(logs.output))
        self.assertRaisesRegex(kern.SandboxError, "not open", sandbox.run, ["true"])

        os.environ["KERN_HOME"] = str(self.dir / "another")
        screen, terminal = pty.openpty()
        with open(screen, "rb", 0) as shown, open(terminal, "wb"):
            self.assertEqual(self.script(f"kern.Sandbox({image!r}).open()", stderr=terminal).wait(), 0)
            os.write(terminal, b".")
            self.assertIn(b"kern/small", shown.read(4096))


class Calls(Case):
    def test_a_call_gives_objects(self):
        result = kern.run_code("open('a', 'w').write(input()); display(7); print('é'); 1/0", stdin="hi")
        self.assertEqual(
            (result.stdout, result.exit_code, result.fault, bool(result)), ("é\n", 1, None, False)
        )
        self.assertEqual(result.files, [kern.FileInfo("a", 2, "created")])
        self.assertEqual(result.results, [kern.Result({"text/plain": "7"})])
        self.assertEqual((result.error.name, result.image), ("ZeroDivisionError", "host"))
        self.assertIs(type(result.duration_ms), int)
        self.assertEqual(pickle.loads(pickle.dumps(result)), result)

    def test_calls_need_an_open_sandbox_and_open_and_close_may_be_repeated(self):
        sandbox = kern.Sandbox()
        calls = [(sandbox.run_code, "1"), (sandbox.read_file, "a"), (sandbox.kernel().open,)]
        for _ in range(2):
            for call in calls:
                self.assertRaisesRegex(kern.SandboxError, "sandbox is not open", *call)
            self.assertIsNone(sandbox.workspace)
            self.assertIs(sandbox.open().open(), sandbox)
            self.assertEqual(sandbox.list_files(), [])
            sandbox.write_file("a", "x")
            self.assertEqual(Path(sandbox.workspace, "a").read_text(), "x")
            sandbox.close()
            sandbox.close()

    def test_bad_arguments_raise_and_the_next_call_works(self):
        sandbox = self.use(kern.Sandbox())
        for part, call in [
            ("argv must be a list", lambda: sandbox.run("ls -l")),
            ("argv must be a list", lambda: sandbox.run([])),
            ("code must be a string", lambda: sandbox.run_code(1)),
            ("code cannot be passed", lambda: sandbox.run_code("'\ud800'")),
            ("timeout_s", lambda: sandbox.run_code("1", timeout_s=0)),
            ("timeout_s", lambda: sandbox.kernel(timeout_s=0)),
            ("stdin must be", lambda: sandbox.run_code("1", stdin=3)),
            ("UTF-8", lambda: sandbox.run_code("1", stdin="\ud800")),
            ("data must be", lambda: sandbox.write_file("a", 3)),
            ("UTF-8", lambda: sandbox.write_file("a", "\ud800")),
            ("is no path", lambda: sandbox.read_file("a\0b")),
            ("is no path", lambda: sandbox.snapshot(None)),
            ("^read 'a': No such file", lambda: sandbox.read_file("a")),
            ("write", lambda: sandbox.write_file("../a", bytes(1 << 20))),
        ]:
            with self.subTest(part):
                self.assertRaisesRegex(kern.SandboxError, part, call)
        self.assertEqual(sandbox.run(["od", "-An", "-tx1"], stdin=b"\xff\0").stdout, " ff 00\n")

    def test_callbacks_get_bytes_while_the_code_runs(self):
        own, given, errors = [], [], []
        sandbox = self.use(kern.Sandbox(on_stdout=own.append, on_stderr=errors.append))

        def reply(piece):
            given.append(piece)
            sandbox.run(["touch", "heard"])

        code = r"printf '\303'; until [ -e heard ]; do sleep 0.01; done; printf '\251.'; printf '\377' >&2"
        result = sandbox.run_code("printf a;" + code, language="sh", on_stdout=reply)
        self.assertEqual((result.stdout, result.stderr), ("aé.", "\ufffd"))
        self.assertEqual((b"".join(given), own, errors), ("aé.".encode(), [], [b"\xff"]))
        sandbox.run(["echo"])
        self.assertEqual(own, [b"\n"])

    def test_a_callbacks_exception_only_warns(self):
        with self.assertWarnsRegex(RuntimeWarning, "on_stdout raised ZeroDivisionError"):
            self.assertEqual(kern.run_code("print(1)", on_stdout=lambda _: 1 / 0).stdout, "1\n")

    def test_the_default_timeout_of_sockets_does_not_apply(self):
        self.addCleanup(socket.setdefaulttimeout, None)
        socket.setdefaulttimeout(0.001)
        self.assertTrue(kern.run_code("sleep 0.05", language="sh"))

    def test_a_snapshot_is_relative_to_the_callers_directory_and_warns_of_what_it_leaves_out(self):
        sandbox = self.use(kern.Sandbox())
        sandbox.write_file(Path("-d/é"), memoryview(b"\0\xff"))
        sandbox.run(["mkfifo", "pipe"])
        os.chdir(self.dir)
        with self.assertWarnsRegex(RuntimeWarning, "left out .*pipe") as caught:
            sandbox.snapshot("-saved.tar.gz")
        self.assertEqual(caught.filename, __file__)
        sandbox.write_file("-d/é", "changed")
        sandbox.restore(self.dir / "-saved.tar.gz")
        self.assertEqual(sandbox.read_file("-d/é", max_bytes=2), b"\0\xff")
        self.assertEqual(sandbox.list_files("-d"), [kern.FileInfo("-d/é", 2, "created")])

    def test_a_kernel_is_open_only_within_its_with_and_its_sandbox(self):
        with kern.Sandbox() as sandbox:
            kernel = sandbox.kernel(timeout_s=0.1)
            self.assertRaisesRegex(kern.SandboxError, "kernel is not open", kernel.run_code, "1")
            with kernel:
                self.assertTrue(kernel.run_code("x = 1", timeout_s=60))
                self.assertRegex(kernel.run_code("while True: pass").fault.message, "100 ?ms|0.1s")
            self.assertEqual(kernel.open().run_code("x", timeout_s=60).error.name, "NameError")
        self.assertRaisesRegex(kern.SandboxError, "kernel is not open", kernel.run_code, "1")
        kernel.close()

    def test_a_kernel_called_from_its_own_callback_refuses_and_does_not_hang(self):
        kernel = self.use(self.use(kern.Sandbox()).kernel())
        with self.assertWarnsRegex(RuntimeWarning, "in the middle of a call"):
            self.assertTrue(kernel.run_code("print(1)", on_stdout=lambda _: kernel.run_code("2")))


class Manual(Case):
    def test_it_names_every_setting(self):
        page = Path(os.environ["MANUAL"], "kern-sdk.3.md").read_text(encoding="utf-8")
        for name in inspect.signature(kern.Sandbox).parameters:
            self.assertRegex(page, f"`{name}[`=]")
