"""Forked calls give what a cold start gives, and nothing crosses from one to the next."""

import contextlib
import os
import signal
import textwrap
import threading
from pathlib import Path

import kern_sandbox as kern
from kern_sandbox import _protocol, _shelf, _waiting

from support import Case, eventually, kern_cells, processes

# Each becomes a module of the image. Its first line records which process has imported it.
MODULES = {
    "plain": "import random, tempfile, uuid, secrets, multiprocessing, asyncio, atexit, json\n"
    "SETTING = os.getenv('SETTING'); state = []; own_random = random.Random(); fixed_random = random.Random(1)\n"
    "tempfile.mktemp(); atexit.register(lambda: state and print('goodbye'))",
    "optional": "try: import extra\nexcept ImportError: extra = None",
    "configured": "SETTING = open('it.cfg').read() if os.path.exists('it.cfg') else None",
    "caching": "os.mkdir('/tmp/cache'); print('kept', file=open('/tmp/cache/file', 'w'), flush=True)",
    "large": "block = b'x' * (40 << 20)",
    "hangs": "import time; os.register_at_fork(before=lambda: time.sleep(90))",
    "prints": "print('hello')",
    "threads": "import threading, time; threading.Thread(target=time.sleep, args=[90], daemon=True).start()",
    "spawns": "os.system('sleep 90 &')",
    "holds_socket": "import socket; held = socket.socket()",
    "holds_file": "held = open('/tmp/log', 'w')",
    "shares": "import mmap; held = mmap.mmap(-1, 4096)",
    "writes": "open('written', 'w').close()",
    "lists": "names = os.listdir()",
    "seeds": "import random; random.seed(1)",
    "resolves": "import socket; socket.getaddrinfo('127.0.0.1', 1)",
    "escapes": "import ctypes; ctypes.CDLL(None).setns(0, 0)",
}
SETUP = "cd /usr/lib/python3/dist-packages\n" + "".join(
    f"cat >{name}.py <<'END'\nimport os; IMPORTER = os.getpid()\n{text}\nEND\n"
    for name, text in MODULES.items()
)
IMAGE = {"image": os.environ["REGISTRY"] + "/kern/python", "setup": SETUP, "timeout_s": 120}


def verdict_of(sandbox, code):
    """With the keys that the package does not pass on."""
    call = _protocol.Call(_protocol.request_line(code=code))
    _waiting.finish(sandbox._opened().ask(_waiting.BLOCKING, call))
    return call.last


def below(pid):
    return [found for child, parent, _ in processes() if parent == pid for found in (child, *below(child))]


def templates():
    found = []
    for pid in below(os.getpid()):
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{pid}/status").read_text()
            if "Name:\tpython3" in status and "CapAmb:\t0000000000000000" not in status:
                found.append(pid)
    return found


class Forked(Case):
    def open(self, **settings):
        return self.use(kern.Sandbox(**{**IMAGE, **settings}))

    def output(self, target, code, started="forked"):
        result = target.run_code(textwrap.dedent(code))
        self.assertEqual(
            (result.stderr, result.fault, result.exit_code, result.started), ("", None, 0, started), code
        )
        return result.stdout.strip()

    def is_learned(self, sandbox, module):
        return self.output(sandbox, f"import {module}, os; print({module}.IMPORTER != os.getpid())") == "True"

    def learn(self, sandbox, module):
        eventually(lambda: self.is_learned(sandbox, module))


class LikeCold(Forked):
    def test_a_child_has_what_a_cold_interpreter_has(self):
        look = """
            import os, resource, signal, socket, sys
            status = dict(line.split(":", 1) for line in open("/proc/self/status"))
            print([status[key] for key in "Uid Gid Umask CapInh CapPrm CapEff CapBnd CapAmb NoNewPrivs SigIgn".split()])
            print([open(f"/proc/{name}").read() for name in ("self/uid_map", "self/oom_score_adj", "self/cgroup",
                "sys/user/max_user_namespaces")], sorted(line.split()[4:6] for line in open("/proc/self/mountinfo")))
            print([resource.getrlimit(limit) for limit in range(16)], sorted(os.environ.items()), sys.path, sys.argv)
            print(os.getppid(), os.getpgrp() == os.getpid() != os.getsid(0), os.getcwd(), socket.gethostname())
            print(os.listdir("/proc/self/fd"), sum(map(str.isdigit, os.listdir("/proc"))), socket.if_nameindex())
            print(signal.getsignal(signal.SIGINT), [os.get_inheritable(fd) for fd in range(3)])
        """
        for settings in {}, {"user": "1234:99", "cpus": 1, "tmpfs": ["/scratch"]}, {"network": True}:
            forked, cold = self.open(**settings), self.open(warm=False, **settings)
            self.assertEqual(self.output(forked, look), self.output(cold, look, "cold"))

    def test_nothing_crosses_and_a_learned_module_is_as_if_just_imported(self):
        sandbox = self.open()
        self.learn(sandbox, "plain")
        code = """
            import plain, builtins, json, os, socket
            print(plain.state, hasattr(builtins, "left"), json.dumps(1), os.listdir("/tmp"), os.listdir("/proc/self/fd"))
            print(sum(map(str.isdigit, os.listdir("/proc"))), plain.fixed_random.random(), plain.IMPORTER != os.getpid())
            plain.state.append(1); builtins.left = json.dumps = 1; open("/tmp/left", "w").close()
            held = socket.socket(socket.AF_UNIX); held.bind("\\0left"); held.set_inheritable(True)
            server = socket.create_server(("127.0.0.1", 80)); os.system("sleep 90 &")
        """
        expected = "[] False 1 [] ['0', '1', '2', '3', '1023']\n2 0.13436424411240122 True\ngoodbye"
        self.assertEqual([self.output(sandbox, code) for _ in range(3)], [expected] * 3)

    def test_what_is_random_differs_from_call_to_call(self):
        sandbox = self.open()
        self.learn(sandbox, "plain")
        code = """
            import plain, random, uuid, secrets, tempfile, multiprocessing
            print(random.random(), plain.own_random.random(), uuid.uuid4(), secrets.token_hex(), tempfile.mktemp())
            print(multiprocessing.current_process().authkey.hex())
        """
        values = [value for _ in range(3) for value in self.output(sandbox, code).split()]
        self.assertEqual(len(set(values)), 18)

    def test_processes_asyncio_and_signals_work(self):
        sandbox = self.open()
        self.learn(sandbox, "plain")
        code = """
            import plain, asyncio, multiprocessing, os, signal
            async def main():
                heard = asyncio.Event()
                asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, heard.set)
                shell = await asyncio.create_subprocess_shell("kill -USR1 $PPID; exit 3")
                return await heard.wait(), await shell.wait()
            with multiprocessing.Pool(2) as pool:
                print(pool.map(abs, [-1, -2]), asyncio.run(main()), plain.IMPORTER != os.getpid())
        """
        self.assertEqual(self.output(sandbox, code), "[1, 2] (True, 3) True")

    def test_an_import_sees_the_calls_variables_and_what_the_cell_does_first(self):
        for value in "ab":
            for _ in range(4):
                result = kern.run_code("import plain; print(plain.SETTING)", env={"SETTING": value}, **IMAGE)
                self.assertEqual(result.stdout, f"{value}\n")
        sandbox = self.open()
        self.learn(sandbox, "plain")
        sandbox.write_file("first.py", "import os; os.environ['SETTING'] = 'c'")
        for ahead in "import os; os.environ['SETTING'] = 'c'", "import first":
            self.assertEqual(self.output(sandbox, f"{ahead}\nimport plain; print(plain.SETTING)"), "c")
        self.assertEqual(self.output(sandbox, "import sys; print('plain' in sys.modules)"), "False")

    def test_what_appears_on_a_volume_wins_over_what_was_learned(self):
        sandbox = self.open(network=True)
        for module, path, text, shown in [
            ("plain", "plain.py", "SETTING = 'mine'", "plain.SETTING"),
            ("plain", "uuid.py", "SETTING = 'mine'", "plain.uuid.SETTING"),
            ("plain", "/opt/packages/secrets.py", "SETTING = 'mine'", "plain.secrets.SETTING"),
            ("optional", "/opt/packages/extra.py", "SETTING = 'mine'", "optional.extra.SETTING"),
            ("configured", "it.cfg", "mine", "configured.SETTING"),
        ]:
            self.learn(sandbox, module)
            self.assertTrue(sandbox.run(["tee", path], stdin=text))
            self.assertEqual(self.output(sandbox, f"import {module}; print({shown})"), "mine")
            self.assertTrue(sandbox.run(["rm", path]))
            self.assertTrue(self.is_learned(sandbox, module))

    def test_a_volume_that_the_interpreter_would_start_from_makes_the_call_cold(self):
        sandbox = self.open(env={"PYTHONPATH": "/workspace/lib", "PATH": "/workspace/bin:/usr/bin:/bin"})
        self.assertEqual(self.output(sandbox, "print(1)"), "1")
        sandbox.write_file("lib/sitecustomize.py", "print('mine')")
        self.assertEqual(self.output(sandbox, "print(1)", "cold"), "mine\n1")
        wrapper = (
            "rm -r lib; mkdir bin; printf '#!/bin/sh\necho own; exec /usr/bin/python3 \"$@\"' >bin/python3"
        )
        self.assertTrue(sandbox.run(["sh", "-c", f"{wrapper}; chmod +x bin/python3"]))
        self.assertEqual(self.output(sandbox, "print(1)", "cold"), "own\n1")

    def test_so_does_one_that_the_c_library_reads(self):
        counts = bytes(16) + (1).to_bytes(4, "big") + (4).to_bytes(4, "big")  # one type, and its name
        (self.dir / "zone").write_bytes(b"TZif" + bytes(16) + counts + bytes(6) + b"JST\0")
        sandbox = self.open(mounts={self.dir / "zone": ("/etc/localtime", "ro")})
        self.assertEqual(self.output(sandbox, "import time; print(time.tzname[0])", "cold"), "JST")

    def test_what_an_import_keeps_in_tmp_is_in_each_box(self):
        sandbox = self.open()
        self.learn(sandbox, "caching")
        code = "import caching; print(open('/tmp/cache/file').read()); open('/tmp/cache/file', 'w').close()"
        self.assertEqual([self.output(sandbox, code) for _ in range(2)], ["kept"] * 2)

    def test_an_import_that_a_fork_would_not_repeat_is_not_learned(self):
        sandbox = self.open()
        for module, why in {
            "prints": "it prints",
            "threads": "a thread running",
            "spawns": "a process running",
            "holds_socket": "it holds socket:",
            "holds_file": "it holds /tmp/log open",
            "shares": "shared memory",
            "writes": "writes to a volume",
            "lists": "lists a volume",
            "seeds": "seeds the random module",
            "resolves": "uses the network",
            "escapes": "the setns syscall",
            "missing": "ModuleNotFoundError",
        }.items():
            with self.subTest(module):
                eventually(lambda module=module: "why_slow" in verdict_of(sandbox, f"import {module}"))
                self.assertIn(why, verdict_of(sandbox, f"import {module}")["why_slow"])
        self.assertEqual(self.output(sandbox, "import prints"), "hello")
        self.assertEqual(sandbox.run_code("import escapes").fault.type, "escape_blocked")

    def test_a_forbidden_call_ends_its_own_box_and_no_other(self):
        sandbox = self.open()
        kernel = self.use(sandbox.kernel())
        self.output(kernel, "x = 1")
        deep = "import subprocess, sys; subprocess.run(['sh', '-c', 'python3 -c \"import escapes\"; true'])"
        for code in "import ctypes; ctypes.CDLL(None).setns(0, 0)", deep:
            result = sandbox.run_code(code)
            self.assertEqual((result.fault.type, result.started), ("escape_blocked", "forked"))
        # The template's own way in is closed to its child.
        code = "import ctypes; c = ctypes.CDLL(None, use_errno=True); c.setns(-1, 0, 0x6b65726e); print(ctypes.get_errno())"
        self.assertEqual((self.output(sandbox, code), self.output(kernel, "print(x)")), ("1", "1"))

    def test_shared_pages_do_not_count_against_a_call_but_do_against_the_template(self):
        for holder in None, "none":
            if holder:
                os.environ["KERN_CGROUP"] = holder
            sandbox = self.open(memory_mb=64)
            self.learn(sandbox, "large")
            hold = "import large, os, time; own = b'y' * (%d << 20); %s; time.sleep(0.3)"
            for size, more, fault in (45, "pass", None), (45, "os.fork()", None), (80, "pass", "oom"):
                result = sandbox.run_code(hold % (size, more))
                self.assertEqual((result.fault and result.fault.type, result.started), (fault, "forked"))
            small = self.open(memory_mb=32)
            eventually(
                lambda small=small: (
                    "large is not learned" in verdict_of(small, "import large").get("why_slow", "")
                )
            )
            self.assertEqual(small.run_code("import large").fault.type, "oom")


class Losses(Forked):
    def test_a_template_that_is_killed_costs_one_call_its_speed_and_ends_no_box(self):
        sandbox = self.open()
        kernel = self.use(sandbox.kernel())
        self.output(kernel, "x = 1")
        (template,) = templates()
        os.kill(template, signal.SIGKILL)
        eventually(lambda: not templates())
        self.assertEqual(self.output(sandbox, "print(1)", "cold"), "1")
        eventually(lambda: sandbox.run_code("1").started == "forked")
        self.assertEqual(self.output(kernel, "print(x)"), "1")
        self.assertEqual(kernel.run_code("import escapes").fault.type, "escape_blocked")
        self.assertEqual(self.output(kernel, "print(2)"), "2")

    def test_one_that_hangs_does_too(self):
        sandbox = self.open(timeout_s=4, preload=["hangs"])
        verdict = verdict_of(sandbox, "pass")
        self.assertEqual(
            (verdict["fault"], verdict["started"], verdict["why_slow"]),
            (None, "cold", "the template does not answer"),
        )

    def test_one_that_is_idle_is_not_even_watched(self):
        os.environ["KERN_CGROUP"] = "none"
        sandbox = self.open()
        for _ in range(2):
            self.assertEqual([self.output(sandbox, "print(1)") for _ in range(3)], ["1"] * 3)
            eventually(lambda: "State:\tT" in Path(f"/proc/{templates()[0]}/status").read_text())

    def test_a_template_sees_no_volume_and_no_more_than_a_few_are_kept(self):
        sandbox = self.open()
        sandbox.write_file("secret", "")
        for module in "plain", "optional", "configured", "caching", "large":
            self.learn(sandbox, module)
        eventually(lambda: len(templates()) == 5)
        self.assertEqual([os.listdir(f"/proc/{pid}/root/workspace") for pid in templates()], [[]] * 5)


class OneShot(Forked):
    CODE = "import os; print(os.listdir(), os.listdir('/tmp')); open('a', 'w').close(); open('/tmp/a', 'w').close()"

    def test_calls_share_a_template_but_no_workspace_and_it_goes_when_idle(self):
        threads = threading.active_count()
        for _ in range(5):
            result = kern.run_code(self.CODE)
            self.assertEqual((result.stdout, result.started, len(result.files)), ("[] []\n", "forked", 1))
        self.assertEqual((len(kern_cells()), len(templates()), threading.active_count()), (1, 1, threads))
        eventually(lambda: not list(self.private.glob("*/*/*/a")))
        eventually(lambda: not kern_cells() and not list(self.private.glob("*/*")))
        self.assertEqual(kern.run_code(self.CODE).stdout, "[] []\n")

    def test_it_goes_at_exit_and_only_so_many_are_kept(self):
        self.output_of(self.script("kern.run_code('1')"))
        self.assertEqual(list(self.private.glob("*/*")), [])
        for size in range(100, 108):
            self.assertTrue(kern.run_code("1", memory_mb=size))
            self.assertLessEqual(len(kern_cells()), _shelf.SHELF_MAX)

    def test_a_path_that_leads_elsewhere_is_followed(self):
        for name in "ab":
            (self.dir / name).mkdir()
            (self.dir / name / name).touch()
            (self.dir / "link").unlink(missing_ok=True)
            (self.dir / "link").symlink_to(name)
            self.assertEqual(
                kern.run_code("ls", language="sh", workspace=self.dir / "link").stdout, f"{name}\n"
            )

    def test_jobs_share_one_too_and_a_jobs_own_module_wins(self):
        plain = {"code": "import plain; print(plain.SETTING, plain.state); plain.state.append(1)"}
        own = {**plain, "files": {"plain.py": "SETTING, state = 'mine', []"}}
        jobs = [*[self.CODE, plain] * 20, own, self.CODE]
        results = list(kern.run_many(jobs, workers=2, **IMAGE))
        expected = [*["[] []\n", "None []\ngoodbye\n"] * 20, "mine []\n", "[] []\n"]
        self.assertEqual(
            [(each.stdout, each.started) for each in results], [(text, "forked") for text in expected]
        )
        eventually(lambda: not any(thread.name.startswith("kern") for thread in threading.enumerate()))


class Science(Forked):
    def test_pandas_and_pyplot_are_learned_and_blas_has_its_threads_and_its_own_random_numbers(self):
        sandbox = self.open(image="host", setup=None)
        start = "import numpy as np, pandas as pd, matplotlib.pyplot as plt\n"
        eventually(lambda: sandbox.run_code(start).peak_memory_bytes < 20 << 20)
        code = (
            start
            + "print(np.random.random(), (np.ones((400, 400)) @ np.ones((400, 400))).sum()); _ = plt.plot([1])"
        )
        first, second = (sandbox.run_code(code) for _ in range(2))
        self.assertNotEqual(first.stdout, second.stdout)
        self.assertEqual(
            (first.stdout.split()[1], first.stderr, first.results[0].png[1:4]), ("64000000.0", "", b"PNG")
        )
        # C's own buffers are written too. The runner would take the word ctypes as a reason to exit in full.
        code = "ffi = __import__('cty' 'pes'); c = ffi.CDLL(None); c.fopen.restype = ffi.c_void_p\n"
        self.assertTrue(
            sandbox.run_code(start + code + "c.fputs(b'kept', ffi.c_void_p(c.fopen(b'out', b'w')))")
        )
        self.assertEqual(sandbox.read_file("out"), b"kept")
