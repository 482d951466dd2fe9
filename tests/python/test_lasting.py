"""A sandbox that lasts: its calls, processes, ports and files."""

import asyncio
import errno
import gc
import hashlib
import io
import os
import pickle
import queue
import signal
import socket
import threading
import tracemalloc
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import kern_sandbox as kern

from support import Lasting, eventually, in_a_loop, kern_cells, processes, sh

ECHO_SERVER = """
import socketserver, threading
class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(65536):
            self.request.sendall(data)
socketserver.ThreadingTCPServer.request_queue_size = 1024
threading.Thread(target=socketserver.ThreadingTCPServer(("127.0.0.1", 8000), Echo).serve_forever).start()
"""


def connect(host):
    address, port = host.split(":")
    return socket.create_connection((address, int(port)), 60)


class Calls(Lasting):
    def test_commands_cells_and_kernels_share_processes_and_files(self):
        sandbox = self.open()
        pid = int(sh(sandbox, f"echo a >/tmp/a; echo b >~/b; sleep {self.mark} & echo $!").stdout)
        cell = sandbox.run_code(f"import os; os.kill({pid}, 0); print(open('/tmp/a').read(), end='')")
        self.assertEqual((cell.stdout, cell.started), ("a\n", "forked"))
        eventually(self.sleepers)
        with sandbox.kernel() as kernel:
            self.assertTrue(kernel.run_code(f"import os; os.kill({pid}, 15)"))
            eventually(lambda: not self.sleepers())
            self.assertTrue(kernel.run_code(f"os.system('setsid sleep {self.mark} &')"))
            eventually(self.sleepers)
        eventually(lambda: not self.sleepers())
        self.assertEqual(sh(sandbox, "cat ~/b").stdout, "b\n")

    def test_a_child_that_holds_stdout_lives_on_and_is_drained(self):
        sandbox = self.open()
        child = f"until [ -e go ]; do sleep 0.01; done; head -c 20M /dev/zero && exec sleep {self.mark}"
        result = sh(sandbox, f"({child}) & echo first")
        self.assertEqual((result.stdout, result.success), ("first\n", True))
        sandbox.write_file("go", "")
        eventually(self.sleepers)
        self.assertEqual(sh(sandbox, "echo next").stdout, "next\n")

    def test_a_timeout_and_a_cancel_end_all_of_that_call_and_nothing_else(self):
        sandbox = self.open()
        other = sandbox.start(["cat"])
        sleep = f"sleep {self.mark}"
        brood = f"setsid {sleep} & (setsid sh -c '{sleep} &' &); {sleep} & echo up; wait"

        def interrupt(_):
            eventually(lambda: len(self.sleepers()) == 3)
            raise KeyboardInterrupt

        self.assertRaises(KeyboardInterrupt, sh, sandbox, brood, on_stdout=interrupt)
        eventually(lambda: not self.sleepers())
        self.assertEqual(sh(sandbox, brood, timeout_s=1).fault.type, "timeout")
        eventually(lambda: not self.sleepers())
        self.assert_echoes(other)

    def test_a_forbidden_syscall_ends_only_its_call(self):
        sandbox = self.open()
        other = sandbox.start(["cat"])
        forbidden = "import ctypes; ctypes.CDLL(None).mount(0, 0, 0, 0, 0)"
        for result in sandbox.run_code(forbidden), sandbox.run(["python3", "-c", forbidden]):
            self.assertEqual((result.fault.type, result.state_lost), ("escape_blocked", False))
        self.assert_echoes(other)

    def test_after_the_box_is_lost_the_next_call_gets_a_new_one_and_says_so(self):
        sandbox = self.open()
        for _ in range(20):  # the call may come before or after kern-cell has learned of the loss
            process = sandbox.start(["sleep", self.mark])
            eventually(self.sleepers)
            os.kill(self.init_above(*self.sleepers()), signal.SIGKILL)
            self.assertEqual(process.wait(60).fault.type, "killed")
            results = sandbox.run(["true"]), sandbox.run(["true"])
            self.assertEqual(
                [(each.fault, each.state_lost) for each in results], [(None, True), (None, False)]
            )

    def init_above(self, pid):
        parents = {pid: parent for pid, parent, _ in processes()}
        while True:
            with open(f"/proc/{pid}/status") as status:
                ids = next(line for line in status if line.startswith("NSpid:")).split()[1:]
            self.assertGreater(len(ids), 1)
            if ids[-1] == "1":
                return pid
            pid = parents[pid]

    def test_after_kern_cell_is_killed_files_work_and_an_old_process_reaches_no_new_one(self):
        sandbox = self.open()
        sandbox.write_file("a", "kept")
        old = sandbox.start(["cat"])
        os.kill(*kern_cells(), signal.SIGKILL)
        self.assertEqual((old.wait(60).fault.type, old.wait().state_lost), ("killed", True))
        self.assertEqual(sandbox.read_file("a"), b"kept")
        new = sandbox.start(["cat"])
        old.kill()
        self.assertRaisesRegex(kern.SandboxError, "has ended", old.write, "stray")
        self.assertRaisesRegex(kern.SandboxError, "ended with killed", old.wait_for_port, 8000)
        self.assert_echoes(new)

    def test_a_writable_root_lasts_only_with_persist(self):
        for persist in True, False:
            sandbox = self.open(persist=persist, writable=True)
            self.assertTrue(sh(sandbox, "echo a >/made"))
            self.assertEqual(sandbox.run(["test", "-e", "/made"]).success, persist)
        self.assertFalse(sh(self.open(), "echo a >/made"))

    def test_without_persist_a_note_and_the_errors_name_it(self):
        sandbox = self.open(persist=False)
        self.assertRegex("".join(sh(sandbox, f"sleep {self.mark} &").notes), "persist")
        for refused in (
            lambda: sandbox.start(["true"]),
            lambda: sandbox.get_host(8000),
            lambda: kern.run_code("1", persist=True),
            lambda: kern.run_many(["1"], persist=True),
        ):
            with self.assertRaisesRegex(kern.SandboxError, "persist") as caught:
                refused()
            self.assertEqual(caught.exception.setting, "persist")
        self.assertRaisesRegex(kern.SandboxError, "name cannot be set", kern.run_code, "1", name="a")

    def test_cwd_and_env_are_for_that_call(self):
        show = "import os; print(os.getcwd(), os.environ['A'], os.environ.get('B'))"
        for persist in False, True:
            sandbox = self.open(persist=persist, env={"A": "usual"})
            sandbox.make_dir("d")
            self.assertEqual(sandbox.run_code(show, cwd="d", env={"B": "b"}).stdout, "/workspace/d usual b\n")
            self.assertEqual(sh(sandbox, "echo $PWD $A", cwd="/usr", env={"A": "own"}).stdout, "/usr own\n")
            self.assertEqual(sandbox.run_code(show).stdout, "/workspace usual None\n")
            self.assertEqual(sandbox.run(["true"], cwd="none").fault.setting, "cwd")
            self.assertRaisesRegex(kern.SandboxError, "env", sandbox.run, ["true"], env=["A"])
        started = sandbox.start(["python3", "-c", show], cwd="d", env={"B": "b"})
        self.assertEqual(started.wait().stdout, "/workspace/d usual b\n")
        self.assertEqual(kern.run_code(show, cwd="/usr", env={"A": "a"}).stdout, "/usr a None\n")

    def test_a_forked_child_shares_the_box(self):
        script = self.script(
            """
            with kern.Sandbox(persist=True) as sandbox:
                cat = sandbox.start(["cat"])
                sandbox.write_file("/tmp/a", "shared")
                if not os.fork():
                    cat.write(sandbox.run(["cat", "/tmp/a"]).stdout)
                    try:
                        cat.wait()
                    except kern.SandboxError as error:
                        print(error)
                    sys.exit()
                os.wait()
                cat.close_stdin()
                print(cat.wait().stdout)
        """,
            env={**os.environ, "PYTHONWARNINGS": "ignore::DeprecationWarning"},
        )
        self.assertRegex(self.output_of(script), "^only the Python process .*\nshared\n$")


class Processes(Lasting):
    def test_stdin_is_live_and_callbacks_fire_with_nobody_waiting(self):
        pieces = queue.SimpleQueue()
        process = self.open().start(["sh", "-c", "echo $$ >&2; cat; exit 3"], on_stdout=pieces.put)
        for data in "é", b"\xff", io.StringIO("file"):
            process.write(data)
            self.assertTrue(pieces.get(timeout=60))
        self.assertIsNone(process.poll())
        self.assertRaisesRegex(kern.SandboxError, "no terminal", process.resize, 80, 24)
        process.close_stdin()
        result = process.wait()
        self.assertEqual((result.stdout_bytes, result.stderr), (b"\xc3\xa9\xfffile", f"{process.pid}\n"))
        self.assertEqual((process.poll(), process.wait(0)), (3, result))
        self.assertRaisesRegex(kern.SandboxError, "no more input", process.write, "late")
        process.kill()

    def test_a_large_input_arrives_whole(self):
        data = os.urandom(5_000_001)
        process = self.open().start(["sha256sum"])
        process.write(io.BytesIO(data))
        process.close_stdin()
        self.assertEqual(process.wait().stdout.split()[0], hashlib.sha256(data).hexdigest())

    def test_a_wait_that_times_out_leaves_it_running(self):
        process = self.open(timeout_s=0.05).start(["cat"])
        for wait in lambda: process.wait(0.2), lambda: process.wait(0), lambda: process.wait_for_port(1, 0.1):
            with self.assertRaises(kern.WaitTimeout) as caught:
                wait()
        self.assertIsInstance(caught.exception, TimeoutError)
        self.assertIsInstance(pickle.loads(pickle.dumps(caught.exception)), kern.SandboxError)
        self.assertRaisesRegex(kern.SandboxError, "timeout_s", process.wait, "1")
        self.assertRaisesRegex(kern.SandboxError, "port", process.wait_for_port, 70000)
        self.assert_echoes(process)

    def test_signals_and_its_own_deadline(self):
        sandbox, said = self.open(), queue.SimpleQueue()
        trapping = "trap 'exit 7' TERM; echo up; while :; do sleep 0.01; done"
        process = sandbox.start(["sh", "-c", trapping], on_stdout=said.put)
        said.get(timeout=60)
        process.kill(signal.SIGTERM)
        self.assertEqual((process.wait().exit_code, process.wait().fault), (7, None))
        process = sandbox.start(["sh", "-c", f"setsid sleep {self.mark} & wait"])
        eventually(self.sleepers)
        process.kill()
        self.assertEqual((process.wait().fault.type, process.poll()), ("killed", 137))
        eventually(lambda: not self.sleepers())
        self.assertEqual(sandbox.start(["cat"], timeout_s=0.2).wait().fault.type, "timeout")

    def test_a_terminal_has_a_size_that_can_change(self):
        sandbox, said = self.open(), bytearray()
        script = "stty size; read line; stty size >&2; cat"
        process = sandbox.start(["sh", "-c", script], pty=True, on_stdout=said.extend)
        eventually(lambda: b"24 80\r\n" in said)
        process.resize(100, 40)
        process.write("go\n")
        process.close_stdin()
        self.assertEqual((process.wait().stdout, process.wait().stderr), ("24 80\r\ngo\r\n40 100\r\n", ""))
        self.assertEqual(sandbox.start(["stty", "size"], pty=(50, 10)).wait().stdout, "10 50\r\n")

    def test_100_mib_stream_through_in_little_memory(self):
        sandbox, sizes = self.open(max_output_bytes=1000), []
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        flood = "echo head; head -c 100M /dev/zero | tr '\\0' x; echo tail"
        result = sandbox.start(["sh", "-c", flood], on_stdout=lambda piece: sizes.append(len(piece))).wait()
        self.assertLess(tracemalloc.get_traced_memory()[1], 16 << 20)
        self.assertEqual(sum(sizes), (100 << 20) + 10)
        self.assertEqual((result.stdout, result.truncated), (f"head\n{'x' * 990}tail\n", True))

    def test_one_that_cannot_start_or_ends_early_says_why(self):
        sandbox = self.open()
        missing = sandbox.start(["no-such-program"])
        self.assertEqual(missing.wait().fault.type, "exec_failed")
        self.assertRaisesRegex(kern.SandboxError, "exec_failed: .*no-such-program", missing.wait_for_port, 80)
        failing = sandbox.start(["sh", "-c", "echo bad config >&2; exit 4"])
        self.assertRaisesRegex(kern.SandboxError, "(?s)exit code 4.*bad config$", failing.wait_for_port, 80)
        self.assertRaisesRegex(kern.SandboxError, "argv", sandbox.start, "true")
        boxless = self.open(image="kern.invalid/absent", args=["--pull=never"]).start(["true"])
        self.assertEqual((boxless.pid, boxless.wait().fault.type), (None, "startup_failed"))
        boxless.kill()

    def test_closing_ends_it_and_every_wait(self):
        sandbox, said = self.open(), threading.Event()
        process = sandbox.start(
            ["sh", "-c", f"echo up; exec sleep {self.mark}"], on_stdout=lambda _: said.set()
        )
        self.assertTrue(said.wait(60))
        waiting = self.use(ThreadPoolExecutor(1)).submit(process.wait, 60)
        sandbox.close()
        self.assertEqual(self.sleepers(), [])
        result = waiting.result()
        self.assertEqual((result.stdout, result.fault.type, process.poll()), ("up\n", "killed", 137))
        process.kill()
        self.assertRaisesRegex(kern.SandboxError, "was closed", process.wait_for_port, 80)

    def test_it_outlives_its_handle_but_not_a_sandbox_that_is_dropped(self):
        sandbox = kern.Sandbox(persist=True).open()
        pid = sandbox.start(["sleep", self.mark]).pid
        gc.collect()
        self.assertTrue(sh(sandbox, f"kill -0 {pid}"))
        del sandbox
        gc.collect()
        self.assertEqual((self.sleepers(), kern_cells()), ([], []))

    def test_python_exits_while_it_runs(self):
        script = self.script(f"p = kern.Sandbox(persist=True).open().start(['sleep', '{self.mark}'])")
        self.assertEqual((self.output_of(script), self.sleepers()), ("", []))

    def test_a_callback_may_write_but_not_wait(self):
        def answer(piece):
            if piece == b"ping":
                process.write("pong")
                process.close_stdin()
                process.wait()

        process = self.open().start(["cat"], on_stdout=answer)
        with self.assertWarnsRegex(RuntimeWarning, "own callback"):
            process.write("ping")
            self.assertEqual(process.wait(60).stdout, "pingpong")


class Ports(Lasting):
    def test_a_server_is_reached_from_the_next_call_and_from_the_host(self):
        sandbox = self.open()
        sandbox.write_file("page", "hello")
        sandbox.start(["python3", "-m", "http.server", "-b", "127.0.0.1", "8000"]).wait_for_port(8000, 60)
        fetch = "import urllib.request as u; print(u.urlopen('http://127.0.0.1:8000/page').read().decode())"
        self.assertEqual(sandbox.run_code(fetch).stdout, "hello\n")
        host = sandbox.get_host(8000)
        self.assertRegex(host, r"^127\.0\.0\.1:\d+$")
        self.assertEqual(sandbox.get_host(8000), host)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{host}/page") as page:
            self.assertEqual(page.read(), b"hello")
        sandbox.close()
        self.assertRaises(ConnectionRefusedError, connect, host)

    def test_a_launcher_may_end_and_leave_its_server(self):
        sandbox = self.open()
        probe = "until (: </dev/tcp/127.0.0.1/8000); do sleep 0.05; done"
        launcher = sandbox.start(["bash", "-c", f'python3 -c "$0" & {probe}', ECHO_SERVER])
        self.assertTrue(launcher.wait())
        launcher.wait_for_port(8000)
        links = [self.use(connect(sandbox.get_host(8000))) for _ in range(100)]
        for number, link in enumerate(links):
            link.sendall(bytes([number]))
        self.assertEqual(b"".join(link.recv(1) for link in links), bytes(range(100)))

    def test_a_kernel_has_ports_with_or_without_persist(self):
        for persist in False, True:
            with self.open(persist=persist).kernel() as kernel:
                self.assertTrue(kernel.run_code(ECHO_SERVER))
                with connect(kernel.get_host(8000)) as link:
                    link.sendall(b"x")
                    self.assertEqual(link.recv(1), b"x")
                self.assertRaises(kern.SandboxError, kernel.get_host, 0)
                self.assertEqual(kernel.run_code("Echo.__name__").results[0].text, "'Echo'")

    def test_a_listed_port_of_the_host_is_reached_by_plain_tcp(self):
        server = self.use(socket.create_server(("127.0.0.1", 0)))
        server.settimeout(60)
        port = server.getsockname()[1]
        sandbox = self.open(egress_allow=[f"127.0.0.1:{port}"])
        client = sandbox.start(["bash", "-c", f"head -1 </dev/tcp/127.0.0.1/{port}"])
        self.use(server.accept()[0]).sendall(b"row\n")
        self.assertEqual(client.wait().stdout, "row\n")


class Files(Lasting):
    def assert_errno(self, number, call, *args, **options):
        with self.assertRaises(kern.SandboxError) as caught:
            call(*args, **options)
        error = pickle.loads(pickle.dumps(caught.exception))
        self.assertEqual((error.errno, str(error)), (number, str(caught.exception)))
        self.assertNotIn('"message"', str(error))

    def test_entries_and_errors(self):
        for persist in False, True:
            sandbox = self.open(persist=persist)
            sandbox.make_dir("a/b")
            sandbox.make_dir("a/b")
            sh(sandbox, "printf 123 >a/f; chmod 640 a/f; touch -d @1700000000.25 a/f; ln -s f a/link")
            self.assertEqual(sandbox.stat("a/f"), kern.FileEntry("a/f", "f", "file", 3, 0o640, 1700000000.25))
            self.assertEqual(
                [(entry.name, entry.type, entry.target) for entry in sandbox.list_dir("a")],
                [("b", "dir", None), ("f", "file", None), ("link", "symlink", "f")],
            )
            for call in sandbox.stat, sandbox.read_file, sandbox.list_dir, sandbox.remove:
                self.assert_errno(errno.ENOENT, call, "absent")
            self.assert_errno(errno.EISDIR, sandbox.read_file, "a")
            self.assert_errno(errno.ENOTDIR, sandbox.list_dir, "a/f")
            self.assert_errno(errno.EEXIST, sandbox.make_dir, "a/f")
            self.assert_errno(errno.EFBIG, sandbox.read_file, "a/f", max_bytes=1)
            self.assert_errno(errno.EROFS if persist else errno.EACCES, sandbox.write_file, "/usr/made", "")
            sandbox.remove("a")
            self.assertEqual(sandbox.list_dir(), [])

    def test_with_persist_they_take_any_path_of_the_box(self):
        sandbox = self.open()
        (self.dir / "host-only").touch()
        sandbox.write_file("/tmp/d/in", "data")
        sh(sandbox, "cp /tmp/d/in /var/tmp/out; ln -s /var/tmp/out link")
        self.assertEqual(sandbox.read_file("link"), b"data")
        self.assertEqual([entry.path for entry in sandbox.list_dir("/tmp/d")], ["/tmp/d/in"])
        self.assert_errno(errno.ENOENT, sandbox.stat, self.dir / "host-only")

    def test_a_file_that_the_code_may_not_write_is_not_replaced(self):
        sandbox = self.open()
        sh(sandbox, "echo old >f; chmod -w f; ln -s f link")
        self.assertFalse(sh(sandbox, "echo new >f"))
        for path in "f", "link":
            self.assert_errno(errno.EACCES, sandbox.write_file, path, "new")
        self.assertEqual(sandbox.read_file("f"), b"old\n")

    def test_realpath_resolves_as_the_code_would(self):
        sandbox = self.open()
        sh(sandbox, "mkdir -p /tmp/a/b; ln -s /tmp/a/b deep; ln -s ../gone /tmp/a/dangling; ln -s loop loop")
        for path in ".", "/", "../..", "deep", "deep/../x/y", "deep/../dangling", "absent/../deep/", "é f":
            expected = sandbox.run(["realpath", "-m", path]).stdout
            self.assertEqual(sandbox.realpath(path) + "\n", expected)
        self.assertEqual(sandbox.realpath("a\nb"), r"/workspace/a\x0ab")
        self.assert_errno(errno.ELOOP, sandbox.realpath, "loop")
        self.assert_errno(errno.EACCES, sandbox.realpath, "/proc/1/cwd")
        with self.assertRaisesRegex(kern.SandboxError, "persist"):
            self.open(persist=False).realpath(".")

    def test_a_result_has_the_raw_bytes(self):
        result = sh(self.open(persist=False), r"printf 'a\377'; printf é >&2")
        for each in result, pickle.loads(pickle.dumps(result)):
            self.assertEqual((each.stdout, each.stdout_bytes), ("a\ufffd", b"a\xff"))
            self.assertEqual(each.stderr_bytes, "é".encode())
        self.assertNotIn("xff", repr(result))
        self.assertEqual(kern.ExecutionResult("é", "", 0, 1).stdout_bytes, "é".encode())


class Awaited(Lasting):
    @in_a_loop
    async def test_as_async_is_the_same_sandbox(self):
        sandbox = kern.Sandbox(persist=True)
        await sandbox.as_async().open()
        sandbox.write_file("/tmp/f", "shared")
        view = sandbox.as_async()
        self.assertIsInstance(view, kern.AsyncSandbox)
        self.assertEqual(view.workspace, sandbox.workspace)
        del sandbox
        self.assertEqual((await view.run(["cat", "/tmp/f"])).stdout, "shared")

        sandbox = self.open()
        await sandbox.as_async().close()
        with self.assertRaisesRegex(kern.SandboxError, "not open"):
            sandbox.run(["true"])

    @in_a_loop
    async def test_a_process_its_port_and_files(self):
        pieces = asyncio.Queue()
        async with kern.AsyncSandbox(persist=True) as sandbox:
            cat = await sandbox.start(["cat"], on_stdout=pieces.put)
            await cat.write("one")
            self.assertEqual((await pieces.get(), cat.poll()), (b"one", None))
            with self.assertRaises(kern.WaitTimeout):
                await cat.wait(0.05)
            with self.assertRaises(asyncio.TimeoutError):
                await asyncio.wait_for(cat.wait(), 0.05)
            *results, _ = await asyncio.gather(cat.wait(), cat.wait(60), cat.close_stdin())
            self.assertEqual([(each.stdout, each.exit_code) for each in results], [("one", 0)] * 2)

            server = await sandbox.start(["python3", "-c", ECHO_SERVER])
            await server.wait_for_port(8000, 60)
            async with sandbox.kernel() as kernel:
                self.assertEqual(await kernel.get_host(8000), await sandbox.get_host(8000))
            await sandbox.make_dir("/tmp/d")
            self.assertEqual((await sandbox.stat("/tmp/d")).type, "dir")
        self.assertEqual((await server.wait(60)).fault.type, "killed")

    @in_a_loop
    async def test_a_cancelled_start_leaves_no_process(self):
        async with kern.AsyncSandbox(persist=True) as sandbox:
            starting = asyncio.ensure_future(sandbox.start(["sleep", self.mark]))
            await asyncio.sleep(0)
            starting.cancel()
            await asyncio.wait([starting])
            self.assertTrue(starting.cancelled())
            while self.mark in (await sandbox.run(["sh", "-c", "cat /proc/[0-9]*/cmdline"])).stdout:
                await asyncio.sleep(0.01)

    def test_a_process_outlives_the_loop_that_followed_it(self):
        sandbox = kern.AsyncSandbox(persist=True)
        asyncio.run(sandbox.open())
        self.addCleanup(lambda: asyncio.run(sandbox.close()))
        process = asyncio.run(sandbox.start(["sleep", self.mark]))
        eventually(self.sleepers)
        self.assertRaisesRegex(kern.SandboxError, "event loop", asyncio.run, process.wait())
        asyncio.run(process.kill())
        eventually(lambda: not self.sleepers())
