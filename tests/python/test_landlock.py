"""What users need works under Landlock. landlock_work.bats runs these, and serves $SITE at $INDEX."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import kern_sandbox as kern

from support import Case, eventually, in_a_loop, kern_cells, sh

INDEX = f"127.0.0.1:{os.environ['INDEX']}"
PIP = f"python3 -m pip install -q --disable-pip-version-check --retries 0 --index-url http://{INDEX}/simple greet"
NPM = f"npm install --no-audit --no-fund --no-update-notifier --fetch-retries 0 --registry http://{INDEX}/npm/ greet"
IMPORT = "import greet from 'greet'; console.log(greet)"

# Each becomes a module of the set-up's. Its first line records which process has imported it.
MODULES = {
    "plain": "import multiprocessing, tempfile, uuid",
    "remembers": """
import functools, pathlib, tempfile
home = os.path.expanduser("~")
open(home + "/made", "w").close()
path, listed, keyed, workdir = pathlib.Path(home), [home], {"home": home}, os.getcwd()
enclosed = (lambda place: lambda: place)(home + "/.")
cached = functools.lru_cache(4)(lambda: os.environ["TMPDIR"])
class Settings:
    of_class = home + "/."
    def __init__(self): self.own = pathlib.Path.home()
settings = Settings()
def places():
    return home, path, listed[0], keyed["home"], enclosed(), cached(), Settings.of_class, settings.own, tempfile.gettempdir()
for _ in range(100): places()""",
    "optional": "try: import extra\nexcept ImportError: extra = None",
    "configured": "SETTING = open('it.cfg').read() if os.path.exists('it.cfg') else None",
}
SETUP = 'site=$(python3 -m site --user-site); mkdir -p "$site"; cd "$site"\n' + "".join(
    f"cat >{name}.py <<'END'\nimport os; IMPORTER = os.getpid()\n{text}\nEND\n"
    for name, text in MODULES.items()
)


class Landlocked(Case):
    def open(self, **settings):
        return self.use(kern.Sandbox(**{"isolation": "landlock", "timeout_s": 200, **settings}))

    def said(self, result):
        self.assertEqual((result.stderr, result.fault, result.exit_code), ("", None, 0), result.stdout)
        self.assertEqual(result.isolation, "landlock")
        return result.stdout.strip()

    def output(self, target, code, **options):
        return self.said(target.run_code(textwrap.dedent(code), **options))

    def is_learned(self, sandbox, module):
        return self.output(sandbox, f"import {module}, os; print({module}.IMPORTER != os.getpid())") == "True"

    def learn(self, sandbox, module):
        eventually(lambda: self.is_learned(sandbox, module))


class Calls(Landlocked):
    def test_the_setting_or_the_variable_chooses_it_and_the_image_is_host(self):
        del os.environ["KERN_IMAGE"]
        result = kern.run_code("print(sum(range(100)))", isolation="landlock")
        self.assertEqual((self.said(result), result.image, result.started), ("4950", "host", "forked"))
        self.assertEqual(kern.run_code("1", image="host").isolation, "namespaces")
        os.environ["KERN_ISOLATION"] = "landlock"
        self.said(kern.run_code("1"))
        self.assertEqual(kern.run_code("1", image="host", isolation="namespaces").isolation, "namespaces")
        self.assertRaisesRegex(kern.SandboxError, "persist needs a PID namespace", kern.Sandbox, persist=True)

    @in_a_loop
    async def test_so_it_does_for_an_async_sandbox(self):
        async with kern.AsyncSandbox(isolation="landlock", timeout_s=100) as sandbox:
            self.assertEqual(self.said(await sandbox.run_code("print(1)")), "1")

    def test_each_language_starts_in_the_workspace_with_a_temporary_directory_of_its_own(self):
        sandbox, seen = self.open(), set()
        for language, code in [
            *[("python", "import os, tempfile; print(os.getcwd(), tempfile.mkdtemp())")] * 2,
            ("bash", 'cat <(echo "$PWD") - <<<"$(mktemp -d)" >/dev/stdout'),
            ("sh", 'echo "$PWD" "$(mktemp -d)"'),
            ("node", "console.log(process.cwd(), require('fs').mkdtempSync(require('os').tmpdir() + '/'))"),
        ]:
            workdir, made = self.output(sandbox, code, language=language).split()
            self.assertEqual(workdir, sandbox.workspace)
            seen.add(Path(made).parent)
        self.assertEqual(len(seen), 5)
        eventually(lambda: not any(place.exists() for place in seen))

    def test_file_calls_take_the_path_that_the_code_sees(self):
        for settings in {}, {"workspace": self.dir / "work"}:
            sandbox = self.open(**settings)
            path = self.output(sandbox, "import os; open('a', 'w').write('one'); print(os.path.abspath('a'))")
            top = os.path.dirname(path)
            self.assertEqual(sandbox.read_file(path), b"one")
            sandbox.make_dir(f"{top}/dir")
            sandbox.write_file(f"{top}/dir/b", "two")
            self.assertEqual(sandbox.stat(f"{top}/dir/b").size, 3)
            self.assertEqual([file.path for file in sandbox.list_files(top)], ["a", "dir/b"])
            self.assertEqual(self.said(sandbox.run(["cat", "b"], cwd=f"{top}/dir")), "two")
            self.assertEqual(self.output(sandbox, "print(open('b').read())", cwd="dir"), "two")
            sandbox.remove(path)
            self.assertEqual(len(sandbox.list_dir(top)), 1)
            for outside in f"{top}/../a", f"{top}-beside/a":
                self.assertRaises(kern.SandboxError, sandbox.write_file, outside, "")

    def test_a_snapshot_passes_between_the_two_kinds_of_box(self):
        first, second = self.open(), self.open(isolation="namespaces")
        self.said(sh(first, "echo one >a; chmod 751 a"))
        first.snapshot(self.dir / "state.tar.gz")
        second.restore(self.dir / "state.tar.gz")
        self.assertEqual(sh(second, "cat a; stat -c %a a").stdout, "one\n751\n")

    def test_a_sandbox_and_its_kernel_go_on_after_kern_cell_is_killed(self):
        sandbox = self.open()
        kernel = self.use(sandbox.kernel())
        self.output(kernel, "x = 1; open('a', 'w').write('kept')")

        def kill(_):
            os.kill(*kern_cells(), signal.SIGKILL)

        self.assertEqual(sandbox.run_code(self.sleep, on_stdout=kill).fault.type, "killed")
        eventually(lambda: not self.sleepers())
        result = sandbox.run_code("print(open('a').read())")
        self.assertEqual((self.said(result), result.started), ("kept", "forked"))
        result = kernel.run_code("print('x' in globals())")
        self.assertEqual((self.said(result), result.state_lost), ("False", True))

    def test_each_job_of_a_batch_has_its_own_workspace(self):
        code = "import os, mine; print(mine.n, os.path.dirname(mine.__file__) == os.getcwd(), os.path.exists('a')); open('a', 'w')"
        jobs = [{"code": code, "files": {"mine.py": f"n = {n}"}} for n in range(12)]
        results = list(kern.run_many([*jobs, "1 / 0"], workers=2, isolation="landlock"))
        self.assertEqual([self.said(each) for each in results[:-1]], [f"{n} True False" for n in range(12)])
        self.assertEqual({each.started for each in results}, {"forked"})
        self.assertFalse(results[-1].success)
        eventually(lambda: not kern_cells())

    def test_pools_managers_shared_memory_asyncio_and_terminals(self):
        code = """
            import asyncio, multiprocessing, os, pty, signal, subprocess
            from multiprocessing.shared_memory import SharedMemory
            def first_byte(name): return (opened := SharedMemory(name)).buf[0]
            async def main():
                async def echo(reader, writer): writer.write(await reader.readline()); writer.close()
                async with await asyncio.start_unix_server(echo, "socket"):
                    reader, writer = await asyncio.open_unix_connection("socket")
                    writer.write(b"heard\\n")
                    child = await asyncio.create_subprocess_exec("sleep", "90")
                    child.terminate()
                    return await reader.readline(), await child.wait()
            if __name__ == "__main__":
                block = SharedMemory("block", create=True, size=1)
                block.buf[0] = 7
                for method in "fork", "spawn", "forkserver":
                    with multiprocessing.get_context(method).Pool(1) as pool:
                        print(pool.map(first_byte, ["block"]))
                block.unlink()
                with multiprocessing.Manager() as manager:
                    print(manager.list([1]))
                print(*asyncio.run(main()), subprocess.call(["test", "-t", "0"], stdin=pty.openpty()[1]))
                os.remove("socket")
        """
        # The path of a socket has room for 107 bytes, and the suite's own TMPDIR takes most of them.
        os.environ["TMPDIR"] = self.use(tempfile.TemporaryDirectory(dir="/tmp"))
        for warm in True, False:
            self.assertEqual(self.output(self.open(warm=warm), code), "[7]\n[7]\n[7]\n[1]\nb'heard\\n' -15 0")

    def test_git_gcc_and_tar(self):
        script = """set -e
            git config --global user.name A; git config --global user.email a@example.org
            git init -q repository; cd repository
            echo 'int main(void) { return 0; }' >a.c; gcc a.c; ./a.out
            git add a.c; git commit -qm First
            tar -cf - a.out | tar -C "$TMPDIR" -xpf -; "$TMPDIR/a.out"
        """
        sandbox = self.open()
        self.said(sh(sandbox, script))
        self.assertEqual(self.said(sh(sandbox, "git -C repository log --format=%s")), "First")

    def test_a_project_has_its_venv_and_with_allow_git_writes_its_git(self):
        project = self.dir / "project"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", project / ".venv"], check=True)
        (next(project.glob(".venv/lib/*/site-packages")) / "dependency.py").write_text("n = 7")
        subprocess.run(["git", "init", "-q", project], check=True)
        self.assertRaisesRegex(kern.MountRefused, "allow_git_writes", self.open, project=project)
        sandbox = self.open(project=project, allow_git_writes=True)
        code = "import dependency, os, sys; print(dependency.n, sys.prefix, os.getcwd())"
        for target in sandbox, sandbox, self.use(sandbox.kernel()):
            self.assertEqual(self.output(target, code), f"7 {project}/.venv {project}")
        commit = "git -c user.name=A -c user.email=a@example.org commit -qm First --allow-empty"
        self.assertEqual(self.said(sh(sandbox, f"{commit}; git log --format=%s")), "First")


class Forking(Landlocked):
    def test_a_child_has_what_a_cold_interpreter_has(self):
        code = """
            import os, resource, signal, site, sys
            status = dict(line.split(":", 1) for line in open("/proc/self/status"))
            facts = [status[key] for key in "Uid Gid Umask CapPrm CapEff CapAmb NoNewPrivs SigIgn SigBlk".split()]
            facts += sorted(os.environ.items()), sys.path, sys.argv, __file__, site.USER_SITE, os.listdir("/proc/self/fd")
            facts += [resource.getrlimit(limit) for limit in range(16)], os.getsid(0) == os.getpid()
            facts += sorted(os.popen("env")), os.listdir(os.environ["TMPDIR"])
            print(str(facts).replace(os.environ["TMPDIR"], "TMPDIR").replace(os.path.dirname(os.getcwd()), "SESSION"))
        """
        for settings in {}, {"network": True}, {"prewarm": 1, "setup": SETUP}:
            forked, cold = (
                self.open(warm=warm, **settings).run_code(textwrap.dedent(code)) for warm in (True, False)
            )
            self.assertEqual(self.said(forked), self.said(cold))
            self.assertNotEqual(forked.started, "cold")

    def test_the_paths_that_a_learned_module_remembers_are_the_childs(self):
        code = """
            import remembers, os
            print({os.path.normpath(place) for place in remembers.places()} == {os.environ["TMPDIR"]})
            print(remembers.workdir == os.getcwd(), os.path.exists(remembers.home + "/made"))
            print(remembers.IMPORTER != os.getpid())
        """
        for settings in {}, {"preload": ["remembers"], "prewarm": 1}:
            sandbox = self.open(setup=SETUP, **settings)
            self.learn(sandbox, "remembers")
            for _ in range(2):
                self.assertEqual(self.output(sandbox, code).split(), ["True"] * 4)

    def test_what_appears_in_the_workspace_or_is_installed_wins_over_what_was_learned(self):
        sandbox = self.open(setup=SETUP, network=True)
        packages = self.said(sh(sandbox, "echo $PIP_TARGET"))
        for module, path, text, shown in [
            ("plain", "plain.py", "SETTING = 'mine'", "plain.SETTING"),
            ("plain", "uuid.py", "SETTING = 'mine'", "plain.uuid.SETTING"),
            ("optional", f"{packages}/extra.py", "SETTING = 'mine'", "optional.extra.SETTING"),
            ("configured", "it.cfg", "mine", "configured.SETTING"),
        ]:
            self.learn(sandbox, module)
            self.said(sandbox.run(["tee", path], stdin=text))
            self.assertEqual(self.output(sandbox, f"import {module}; print({shown})"), "mine")
            self.said(sandbox.run(["rm", path]))
            self.assertTrue(self.is_learned(sandbox, module))


class Science(Landlocked):
    def test_pandas_and_pyplot_are_learned_and_matplotlib_has_the_childs_cache(self):
        sandbox = self.open(preload=["pandas", "matplotlib.pyplot"], env={"PATH": "/usr/bin:/bin"})
        code = """
            import os, matplotlib, matplotlib.pyplot as plt, numpy, pandas
            from matplotlib.texmanager import TexManager
            print({matplotlib.get_cachedir(), matplotlib.get_configdir()} == {os.environ["MPLCONFIGDIR"]})
            print(any(name.startswith("fontlist") for name in os.listdir(matplotlib.get_cachedir())))
            print((numpy.ones((300, 300)) @ numpy.ones((300, 300))).sum())
            plt.title("$x^2$")
            pandas.DataFrame({"a": [1]})
        """
        sandbox.run_code("1")  # it may say that the fonts take a while
        result = sandbox.run_code(textwrap.dedent(code))
        self.assertEqual((self.said(result), result.started), ("True\nTrue\n27000000.0", "forked"))
        table, chart = result.results
        self.assertEqual((table.html.count("<table"), chart.png[1:4]), (1, b"PNG"))


class Network(Landlocked):
    def test_an_allow_list_passes_http_tunnels_and_a_listed_port_and_nothing_else(self):
        unlisted = self.use(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        code = f"""
            import http.client, os, socket, urllib.parse, urllib.request
            proxy = urllib.parse.urlsplit(os.environ["https_proxy"]).netloc
            print(urllib.request.urlopen("http://{INDEX}/greeting").read())
            for host in "{INDEX}", "127.0.0.1:{unlisted}":
                plain, tunnel = http.client.HTTPConnection(proxy), http.client.HTTPConnection(proxy)
                plain.request("GET", f"http://{{host}}/greeting")
                print(plain.getresponse().status)
                tunnel.set_tunnel(host)
                try:
                    tunnel.request("GET", "/greeting")
                    print(tunnel.getresponse().read())
                except OSError as error:
                    print("403" in str(error))
            print(socket.socket().connect_ex(("127.0.0.1", {unlisted})))
        """
        expected = ["b'hello\\n'", "200", "b'hello\\n'", "403", "True", "111"]
        for warm in True, False:
            sandbox = self.open(egress_allow=[INDEX], warm=warm)
            for target in sandbox, self.use(sandbox.kernel()):
                result = target.run_code(textwrap.dedent(code))
                self.assertEqual(
                    (self.said(result).split(), result.egress_denied), (expected, [f"127.0.0.1:{unlisted}"])
                )
        fetch = f"console.log(await (await fetch('http://{INDEX}/greeting')).text())"
        self.assertEqual(sandbox.run_code(fetch, language="node").stdout, "hello\n\n")

    def test_the_hosts_network_lets_the_code_serve_and_connect(self):
        code = f"""
            import socket, urllib.request
            with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as client:
                client.send(b"own")
                print(server.accept()[0].recv(9), urllib.request.urlopen("http://{INDEX}/greeting").read())
        """
        self.assertEqual(self.output(self.open(network=True), code), "b'own' b'hello\\n'")


class Packages(Landlocked):
    def assert_has_both(self, sandbox):
        for target in sandbox, self.use(sandbox.kernel()):
            self.assertEqual(self.output(target, "import greet; greet.main()"), "hello from pip")
        self.assertEqual(self.said(sh(sandbox, "greet; python3 -c 'import greet'")), "hello from pip")
        for code in "console.log(require('greet'))", IMPORT:
            self.assertEqual(self.output(sandbox, code, language="node"), "hello from npm")

    def test_what_a_call_installs_is_there_for_the_next(self):
        sandbox = self.open(egress_allow=[INDEX])
        self.assertEqual(sandbox.run_code("import greet").error.name, "ModuleNotFoundError")
        self.said(sh(sandbox, f"{PIP} && {NPM}"))
        self.assert_has_both(sandbox)

    def test_what_a_setup_installs_is_in_every_box(self):
        (self.dir / "requirements.txt").write_text("greet\n")
        os.chdir(self.dir)
        setup = {
            "setup": f"{PIP.removesuffix('greet')} -r requirements.txt && {NPM}",
            "setup_files": ["requirements.txt"],
        }
        for workspace in self.dir / "work", None:
            sandbox = self.open(workspace=workspace, **setup)
            self.assertEqual(self.said(sandbox.run(["greet-js"])), "hello from npm")
            self.assert_has_both(sandbox)
        sandbox.write_file("own.mjs", IMPORT)
        self.assertEqual(self.said(sandbox.run(["node", "own.mjs"])), "hello from npm")
        missing = sandbox.run_code("import 'missing'", language="node").error.value
        self.assertIn(f"'missing' imported from {sandbox.workspace}/__cell__.mjs", missing)

    def test_so_is_what_npm_installs_globally(self):
        script = "greet-js; node -p 'require(\"greet\")'"
        self.assertEqual(
            self.said(sh(self.open(setup=f"{NPM} -g"), script)), "hello from npm\nhello from npm"
        )
