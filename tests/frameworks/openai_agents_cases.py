"""Every call of the OpenAI Agents SDK's sandbox client and session, on the real kern."""

import asyncio
import errno
import http.server
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import unittest
import urllib.request
from pathlib import Path
from unittest import mock

from agents import RunConfig, Runner, RunState, set_tracing_disabled
from agents.sandbox import Manifest, SandboxAgent, SandboxPathGrant, SandboxRunConfig, errors
from agents.sandbox.capabilities import Filesystem, Shell
from agents.sandbox.entries import Dir, File, LocalDir, LocalFile
from agents.sandbox.manifest import Environment
from agents.sandbox.session import CallbackSink, Instrumentation, SandboxSessionState
from agents.sandbox.snapshot import LocalSnapshotSpec, NoopSnapshot
from agents.sandbox.types import User
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from kern_sandbox import AsyncSandbox, SandboxError
from kern_sandbox.openai_agents import KernSandboxClient, KernSandboxClientOptions
from openai.types.responses import ResponseCustomToolCall

set_tracing_disabled(True)

HOG = "python3 -c 'kept = [bytearray(b\"x\") * (1 << 20) for _ in range(400)]'"
UNTIL_IT_ENDS = {"yield_time_s": 30}


async def eventually(condition):
    for _ in range(1200):
        if await condition():
            return
        await asyncio.sleep(0.05)
    raise AssertionError("it never came true")


async def output_of(session, command):
    return (await session.exec(command)).stdout.decode()


async def sleepers_are(session, count):
    async def counted():
        return await output_of(session, "pgrep -cx sleep") == f"{count}\n"

    await eventually(counted)


def new_client(image="host", **settings):
    return KernSandboxClient(image, **settings)


class Case(unittest.IsolatedAsyncioTestCase):
    """Every test must leave no sandbox and no temporary file behind."""

    def setUp(self):
        self.dir = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.dir)
        self.tmp = self.dir / "tmp"
        self.tmp.mkdir()
        self.enterContext(
            mock.patch.dict(os.environ, TMPDIR=str(self.tmp), XDG_STATE_HOME=str(self.dir / "state"))
        )
        self.enterContext(mock.patch.object(tempfile, "tempdir", None))
        self.snapshots = LocalSnapshotSpec(base_path=self.dir / "snapshots")
        self.addAsyncCleanup(self.check_nothing_is_left)

    async def asyncSetUp(self):
        asyncio.get_running_loop().set_debug(False)

    async def check_nothing_is_left(self):
        async def is_cleared():
            return not list(self.tmp.iterdir())

        self.assertEqual([each for each in await AsyncSandbox.list() if each.name.startswith("agents-")], [])
        await eventually(is_cleared)

    async def session(self, manifest=None, options=None, **settings):
        return await self.enterAsyncContext(
            await new_client(**settings).create(manifest=manifest, options=options)
        )

    def folder(self, **files):
        folder = Path(tempfile.mkdtemp(dir=self.dir))
        for name, text in files.items():
            (folder / name).write_text(text)
        return folder


class Commands(Case):
    async def test_exec_gives_bytes_and_the_exit_code(self):
        session = await self.session()
        result = await session.exec("cat; printf '\\377'; pwd >&2; exit 3")
        self.assertEqual((result.stdout, result.stderr, result.exit_code), (b"\xff", b"/workspace\n", 3))
        self.assertEqual((await session.exec("echo", "$0", Path("a b"), shell=False)).stdout, b"$0 a b\n")
        self.assertEqual((await session.exec("echo $0", shell=["bash", "-c"])).stdout, b"bash\n")
        missing = await session.exec("no-such-program", shell=False)
        self.assertEqual(missing.exit_code, 127)
        self.assertIn(b"[sandbox: exec_failed]", missing.stderr)

    async def test_variables_come_from_the_settings_and_the_manifest_and_path_survives_the_shell(self):
        manifest = Manifest(environment=Environment(value={"B": "manifest"}))
        session = await self.session(manifest, env={"A": "a", "B": "b", "PATH": "/own:/usr/bin:/bin"})
        self.assertEqual(await output_of(session, "echo $A $B ${PATH%%:*}"), "a manifest /own\n")
        update = await session.pty_exec_start("echo $B ${PATH%%:*}", shell=["bash", "-lc"], **UNTIL_IT_ENDS)
        self.assertEqual(update.output, b"manifest /own\n")

    async def test_by_default_there_is_no_network_and_nothing_of_the_host(self):
        folder = self.folder(note="seen")
        server = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
        self.addCleanup(server.server_close)
        os.environ["OF_THE_HOST"] = "leaked"
        connect = f"bash -c ': </dev/tcp/127.0.0.1/{server.server_port}' && echo reached"
        command = f"{connect}; cat {folder}/note /in/note; echo $OF_THE_HOST"
        self.assertEqual(await output_of(await self.session(), command), "\n")
        opened = await self.session(network=True, mounts={folder: ("/in", "ro")})
        self.assertEqual(await output_of(opened, command), "reached\nseen\n")

    async def test_a_timeout_raises_and_ends_the_command(self):
        session = await self.session()
        with self.assertRaises(errors.ExecTimeoutError) as caught:
            await session.exec("setsid sleep 100 & sleep 100", timeout=0.3)
        self.assertEqual((caught.exception.timeout_s, caught.exception.context["fault"]), (0.3, "timeout"))
        await sleepers_are(session, 0)

    async def test_another_fault_and_cut_output_are_named_in_stderr(self):
        session = await self.session(memory_mb=96, max_output_bytes=1000)
        result = await session.exec(f"echo before >&2; {HOG}")
        self.assertEqual(result.exit_code, 137)
        self.assertRegex(result.stderr, rb"(?s)^before\n.*\[sandbox: oom\]")
        self.assertIn(b"longer than max_output_bytes", (await session.exec("seq 9999")).stderr)

    async def test_cancelling_ends_the_command(self):
        session = await self.session(timeout_s=120)
        for call in session.exec, lambda command: session.pty_exec_start(command, **UNTIL_IT_ENDS):
            task = asyncio.create_task(call("setsid sleep 1000 & sleep 1000"))
            await sleepers_are(session, 2)
            task.cancel()
            with self.assertRaises(asyncio.CancelledError):
                await task
            await sleepers_are(session, 0)

    async def test_another_user_is_refused(self):
        session = await self.session()
        for call in (
            session.exec("touch ran", user="guest"),
            session.pty_exec_start("touch ran", user="guest"),
            session.write(Path("ran"), io.BytesIO(), user="guest"),
            session.read(Path("ran"), user="guest"),
            new_client().create(manifest=Manifest(users=[User(name="guest")])),
        ):
            with self.assertRaisesRegex(SandboxError, "has one user"):
                await call
        self.assertEqual(await session.ls("."), [])

    async def test_a_port_that_is_listed_reaches_the_server(self):
        manifest = Manifest(entries={"page": File(content=b"hello")})
        session = await self.session(manifest, KernSandboxClientOptions(exposed_ports=(8000,)))
        await session.pty_exec_start("python3 -m http.server 8000 --bind 127.0.0.1", yield_time_s=0)

        async def listens():
            return (await session.exec(": </dev/tcp/127.0.0.1/8000", shell=["bash", "-c"])).ok()

        await eventually(listens)
        endpoint = await session.resolve_exposed_port(8000)
        self.assertEqual(endpoint.host, "127.0.0.1")
        with await asyncio.to_thread(urllib.request.urlopen, endpoint.url_for("http") + "page") as page:
            self.assertEqual(page.read(), b"hello")
        with self.assertRaises(errors.ExposedPortUnavailableError):
            await session.resolve_exposed_port(8001)
        await session.shutdown()
        with self.assertRaises(errors.ExposedPortUnavailableError):
            await session.resolve_exposed_port(8000)


class Processes(Case):
    async def until(self, session, update, text):
        """Looks again until the output has that text, and returns all of it."""
        output = update.output
        for _ in range(12):
            if text in output:
                return output
            output += (await session.pty_write_stdin(session_id=update.process_id, chars="")).output
        self.fail(output)

    async def test_a_brief_command_comes_back_whole(self):
        session = await self.session()
        self.assertTrue(session.supports_pty())
        update = await session.pty_exec_start("cat; test -t 1 || echo piped >&2; exit 3", **UNTIL_IT_ENDS)
        self.assertEqual((update.process_id, update.output, update.exit_code), (None, b"piped\n", 3))

    async def test_a_repository_and_a_key_that_one_command_makes_serve_the_next(self):
        session = await self.session()
        commit = "git -c user.name=a -c user.email=a@example.org commit -q --allow-empty -m a"
        await session.pty_exec_start(f"git init -q; {commit}; echo A=1 >.env", **UNTIL_IT_ENDS)
        update = await session.pty_exec_start(
            f"{commit}; git rev-list --count HEAD; cat .env", **UNTIL_IT_ENDS
        )
        self.assertEqual(update.output, b"2\nA=1\n")

    async def test_a_terminal_takes_input_and_ctrl_c(self):
        session = await self.session()
        started = await session.pty_exec_start(
            "test -t 0 && read a && echo got-$a && sleep 100", tty=True, yield_time_s=0
        )
        key = started.process_id
        self.assertIsNone(started.exit_code)
        await self.until(
            session, await session.pty_write_stdin(session_id=key, chars="é\n"), "got-é".encode()
        )
        await sleepers_are(session, 1)
        ended = await session.pty_write_stdin(session_id=key, chars="\x03", **UNTIL_IT_ENDS)
        self.assertEqual((ended.process_id, ended.exit_code), (None, 130))
        with self.assertRaises(errors.PtySessionNotFoundError):
            await session.pty_write_stdin(session_id=key, chars="")

    async def test_a_process_on_pipes_is_only_polled_and_no_character_is_split(self):
        session = await self.session()
        command = "printf 'a\\303'; until [ -e go ]; do sleep 0.1; done; printf '\\251'"
        started = await session.pty_exec_start(command, yield_time_s=0)
        self.assertEqual(await self.until(session, started, b"a"), b"a")
        with self.assertRaisesRegex(RuntimeError, "^stdin is not available for this process$"):
            await session.pty_write_stdin(session_id=started.process_id, chars="x")
        await session.exec("touch go")
        ended = await session.pty_write_stdin(session_id=started.process_id, chars="", **UNTIL_IT_ENDS)
        self.assertEqual((ended.output.decode(), ended.exit_code), ("é", 0))

    async def test_input_that_is_not_read_does_not_hang_the_call(self):
        session = await self.session()
        started = await session.pty_exec_start(
            "stty raw -echo; echo ready; sleep 100", tty=True, yield_time_s=0
        )
        await self.until(session, started, b"ready")
        update = await session.pty_write_stdin(session_id=started.process_id, chars="x" * 1_000_000)
        self.assertIn(b"does not read its input", update.output)

    async def test_a_flood_keeps_its_two_ends(self):
        session = await self.session()
        update = await session.pty_exec_start("seq 1000000", **UNTIL_IT_ENDS)
        head, cut, tail = re.split(rb"\n\[\.\.\. (\d+) bytes cut \.\.\.\]\n", update.output)
        whole = b"".join(b"%d\n" % (n + 1) for n in range(1000000))
        self.assertTrue(whole.startswith(head) and whole.endswith(tail))
        self.assertEqual((len(head + tail), len(head + tail) + int(cut)), (1 << 20, len(whole)))

    async def test_a_fault_outlasts_a_cut_to_few_tokens(self):
        session = await self.session(memory_mb=96)
        update = await session.pty_exec_start(f"seq 9999; {HOG}", max_output_tokens=20, **UNTIL_IT_ENDS)
        self.assertIn(b"[sandbox: oom]", update.output)
        self.assertNotIn(b"5000", update.output)
        self.assertGreater(update.original_token_count, 9999)

    async def test_the_deadline_is_the_calls_or_the_clients(self):
        for settings, own in ({}, {"timeout": 0.3}), ({"timeout_s": 5}, {}):
            update = await (await self.session(**settings)).pty_exec_start(
                "sleep 100", **own, **UNTIL_IT_ENDS
            )
            self.assertIn(b"[sandbox: timeout]", update.output)

    async def test_the_process_unused_for_longest_makes_way_and_all_can_be_ended(self):
        session = await self.session()
        with mock.patch("agents.sandbox.session.pty_types.PTY_PROCESSES_MAX", 2):
            first, second = [
                await session.pty_exec_start("exec sleep 100", tty=True, yield_time_s=0) for _ in "12"
            ]
            await session.pty_write_stdin(session_id=first.process_id, chars="x")
            await session.pty_exec_start("exec sleep 100", yield_time_s=0)
        await sleepers_are(session, 2)
        with self.assertRaises(errors.PtySessionNotFoundError):
            await session.pty_write_stdin(session_id=second.process_id, chars="x")
        await session.pty_terminate_all()
        self.assertEqual(await output_of(session, "pgrep -cx sleep"), "0\n")


class Files(Case):
    async def test_write_and_read(self):
        session = await self.session()
        data = os.urandom(3 << 20)
        await session.write(Path("a/b"), io.BytesIO(data))
        self.assertEqual((await session.read(Path("/workspace/a/b"))).read(), data)
        self.assertEqual(await session.read_bounded(Path("a/b"), max_bytes=5), data[:5])
        for call in session.read(Path("absent")), session.read_bounded(Path("absent"), max_bytes=1):
            with self.assertRaises(errors.WorkspaceReadNotFoundError):
                await call
        with self.assertRaises(errors.WorkspaceArchiveReadError):
            await session.read(Path("a"))
        with self.assertRaisesRegex(errors.WorkspaceArchiveWriteError, "is a directory"):
            await session.write(Path("a"), io.BytesIO())
        with self.assertRaises(errors.WorkspaceWriteTypeError):
            await session.write(Path("a/b"), io.StringIO("text"))
        self.assertEqual(await output_of(session, "ls -A a; wc -c <a/b"), f"b\n{len(data)}\n")

    async def test_a_huge_file_is_only_read_in_part(self):
        session = await self.session()
        await session.exec("truncate -s 100G sparse")
        with self.assertRaises(errors.WorkspaceArchiveReadError) as caught:
            await session.read(Path("sparse"))
        self.assertEqual(caught.exception.__cause__.errno, errno.EFBIG)
        self.assertEqual(await session.read_bounded(Path("sparse"), max_bytes=3), bytes(3))

    async def test_paths_stay_within_the_workspace_and_the_grants(self):
        shown, shared = self.folder(note="shown"), self.folder()
        grants = (
            SandboxPathGrant(path="/shown", host_path=str(shown), read_only=True),
            SandboxPathGrant(path="/shared", host_path=str(shared)),
        )
        session = await self.session(Manifest(extra_path_grants=grants))
        await session.exec("echo own >/tmp/note; ln -s /tmp/note link")
        for path in "/tmp/note", "../tmp/note", "link":
            with self.assertRaises(errors.InvalidManifestPathError):
                await session.read(Path(path))
        self.assertEqual((await session.read(Path("/shown/note"))).read(), b"shown")
        await session.write(Path("/shared/new"), io.BytesIO(b"new"))
        self.assertEqual((shared / "new").read_text(), "new")
        self.assertIn(b"Read-only", (await session.exec("touch /shown/new")).stderr)

    async def test_the_calls_that_the_framework_builds_on_these(self):
        for image in "host", os.environ["SMALL"]:
            session = await self.session(image=image)
            await session.mkdir("a/b", parents=True)
            await session.apply_patch({"type": "create_file", "path": "a/one", "diff": "+old\n"})
            await session.apply_patch({"type": "update_file", "path": "a/one", "diff": "@@\n-old\n+new\n"})
            await session.mv("a/one", "a/two")
            self.assertTrue(await session.same_file("a/two", "/workspace/a/two"))
            self.assertEqual(
                [entry.path for entry in await session.ls("a")], ["/workspace/a/b", "/workspace/a/two"]
            )
            self.assertEqual((await session.read(Path("a/two"))).read().strip(), b"new")
            await session.extract("copy/all.tar", self.enterContext(await session.persist_workspace()))
            await session.rm("a", recursive=True)
            self.assertEqual(await output_of(session, "find . -name two"), "./copy/a/two\n")

    async def test_a_manifest_fills_the_workspace(self):
        source = self.folder(tool="#!/bin/sh\necho ran\n", data="data\n")
        (source / "tool").chmod(0o755)
        entries = {
            "dir": Dir(children={"inner": File(content=b"inner\n")}),
            "copied": LocalDir(src=source),
            "single": LocalFile(src=source / "data"),
        }
        grant = SandboxPathGrant(path=str(source), read_only=True)
        session = await self.session(Manifest(entries=entries, extra_path_grants=(grant,)))
        self.assertEqual(
            await output_of(session, f"cat dir/inner single {source}/data; copied/tool"), "inner\ndata\nran\n"
        )
        await session.rm("dir/inner")
        await session.apply_manifest()
        self.assertEqual(await output_of(session, "cat dir/inner"), "inner\n")
        self.assertIn("single", session.describe())

    async def test_a_workspace_moves_as_a_plain_tar_without_what_is_ephemeral(self):
        first = await self.session(Manifest(entries={"secret": File(content=b"key", ephemeral=True)}))
        first.register_persist_workspace_skip_path("cache")
        await first.exec(
            "mkdir cache sub empty; touch cache/a; echo hi >sub/secret; chmod 750 sub/secret; ln -s sub/secret link"
        )
        with await first.persist_workspace() as archive:
            with tarfile.open(fileobj=archive, mode="r:") as tar:
                self.assertEqual(tar.getnames(), ["empty", "link", "sub", "sub/secret"])
            archive.seek(0)
            second = await self.session()
            await second.hydrate_workspace(archive)
        self.assertEqual(await output_of(second, "cat link; stat -c %a sub/secret"), "hi\n750\n")

    async def test_a_bad_archive_changes_nothing(self):
        session = await self.session()
        leads_out = io.BytesIO()
        with tarfile.open(fileobj=leads_out, mode="w") as tar:
            tar.addfile(tarfile.TarInfo("good"))
            tar.addfile(tarfile.TarInfo("../bad"))
        for data in b"no archive", leads_out.getvalue():
            with self.assertRaises(errors.WorkspaceArchiveWriteError):
                await session.hydrate_workspace(io.BytesIO(data))
        self.assertEqual(await session.ls("."), [])


CRASH = """
import asyncio, json, os, sys
from agents.sandbox.snapshot import LocalSnapshotSpec
from kern_sandbox.openai_agents import KernSandboxClient

async def main():
    client = KernSandboxClient("host", persist_ttl_s=float(sys.argv[2]))
    session = await client.create(snapshot=LocalSnapshotSpec(base_path=sys.argv[1]))
    await session.start()
    await session.exec("echo saved >note")
    await session.stop()
    await session.exec("echo newer >note; sleep 1000 &")
    print(json.dumps(client.serialize_session_state(session.state)), flush=True)
    os._exit(0)

asyncio.run(main())
"""


class Lifetime(Case):
    async def resumed(self, client, state):
        payload = json.loads(json.dumps(client.serialize_session_state(state)))
        return await client.resume(client.deserialize_session_state(payload))

    def crashed(self, ttl_s):
        return json.loads(
            subprocess.check_output([sys.executable, "-c", CRASH, self.dir / "snapshots", str(ttl_s)])
        )

    async def test_it_runs_from_start_to_delete_and_tells_its_sinks(self):
        seen = []
        client = new_client(
            instrumentation=Instrumentation(sinks=[CallbackSink(lambda event, _: seen.append(event.op))])
        )
        session = await client.create()
        self.assertFalse(await session.running())
        await session.start()
        self.assertTrue(await session.running())
        for _ in "12":
            self.assertIs(await client.delete(session), session)
        self.assertFalse(await session.running())
        for call in session.exec, session.pty_exec_start:
            with self.assertRaisesRegex(errors.ExecTransportError, "not open"):
                await call("true")
        self.assertLessEqual({"start", "running", "shutdown"}, set(seen))

    async def test_what_it_cannot_do_is_refused_early(self):
        for setting, value in {
            "memory_mb": -1,
            "name": "mine",
            "persist": False,
            "isolation": "landlock",
        }.items():
            with self.assertRaises(SandboxError) as caught:
                new_client(**{setting: value})
            self.assertEqual(caught.exception.setting, setting)
        with self.assertRaisesRegex(SandboxError, "root must be /workspace"):
            await new_client().create(manifest=Manifest(root="/app"))
        with self.assertRaisesRegex(TypeError, "other"):
            await new_client().resume(
                SandboxSessionState(type="other", snapshot=NoopSnapshot(id="1"), manifest=Manifest())
            )

    async def test_a_start_that_fails_or_is_cancelled_leaves_nothing(self):
        with self.assertRaisesRegex(errors.ExecTransportError, "no-such-image"):
            await self.session(image="no-such-image")
        with self.assertRaises(errors.SandboxError):
            await self.session(Manifest(entries={"a": LocalFile(src=Path("absent"))}))
        manifest = Manifest(entries={f"file{n}": File(content=b"") for n in range(200)})
        for delay in 0, 0.002, 0.005, 0.01, 0.02, 0.04, 0.08, 0.3:
            task = asyncio.create_task((await new_client().create(manifest=manifest)).start())
            await asyncio.sleep(delay)
            task.cancel()
            with self.assertRaises(asyncio.CancelledError):
                await task
            await self.check_nothing_is_left()

    async def test_a_closed_session_resumes_from_its_snapshot_and_its_state_has_no_settings(self):
        mounted = self.folder(note="mine\n")
        client = new_client(env={"KEY": "hush"}, mounts={mounted: "/workspace/mounted"})
        manifest = Manifest(
            entries={"seed": File(content=b"seed\n"), "brief": File(content=b"new\n", ephemeral=True)}
        )
        options = KernSandboxClientOptions(exposed_ports=(80,))
        async with await client.create(
            snapshot=self.snapshots, manifest=manifest, options=options
        ) as session:
            await session.exec("echo changed | tee seed brief /tmp/gone")
        self.assertNotIn("hush", json.dumps(client.serialize_session_state(session.state)))
        async with await self.resumed(client, session.state) as again:
            self.assertEqual(
                await output_of(again, "cat seed brief /tmp/gone mounted/note"), "changed\nnew\nmine\n"
            )
            self.assertEqual(again.state.exposed_ports, (80,))

    async def test_a_saved_state_cannot_mount_a_folder(self):
        client = new_client()
        payload = client.serialize_session_state((await client.create()).state)
        payload["manifest"]["extra_path_grants"] = [{"path": "/in", "host_path": str(self.folder())}]
        with self.assertRaisesRegex(ValueError, "must be rebound"):
            await client.resume(client.deserialize_session_state(payload))

    async def test_after_a_crash_another_process_takes_up_the_sandbox_as_it_is(self):
        payload = self.crashed(300)
        other = new_client(persist_ttl_s=300, memory_mb=64)
        with self.assertRaisesRegex(SandboxError, "memory_mb"):
            await (await other.resume(other.deserialize_session_state(payload))).start()
        client = new_client(persist_ttl_s=300)
        async with await client.resume(client.deserialize_session_state(payload)) as session:
            self.assertEqual(await output_of(session, "cat note; pgrep -cx sleep"), "newer\n1\n")

    async def test_after_a_crash_the_sandbox_ends_by_itself_and_the_snapshot_serves(self):
        async def has_ended():
            return not await AsyncSandbox.list()

        client, payload = new_client(), self.crashed(1)
        await eventually(has_ended)
        async with await client.resume(client.deserialize_session_state(payload)) as session:
            self.assertEqual(await output_of(session, "cat note; pgrep -cx sleep"), "saved\n0\n")

    async def test_a_sandbox_that_was_stopped_from_outside_starts_anew(self):
        session = await self.session(Manifest(entries={"seed": File(content=b"seed")}))
        await session.pty_exec_start("sleep 100", yield_time_s=0)
        await AsyncSandbox("host", name=(await AsyncSandbox.list())[0].name).destroy()
        self.assertFalse(await session.running())
        with self.assertRaises(errors.ExecTransportError):
            await session.exec("true")
        await session.start()
        self.assertEqual(await output_of(session, "cat seed"), "seed")

    async def test_a_resume_leaves_the_users_folder_as_it_is(self):
        for setting in "workspace", "project":
            folder = self.folder(mine="old")
            client = new_client(**{setting: folder})
            manifest = Manifest(entries={"seed": File(content=b"seed")})
            async with await client.create(snapshot=self.snapshots, manifest=manifest) as session:
                await session.write(Path("made"), io.BytesIO(b"made"))
            for name in "mine", "seed", "later":
                (folder / name).write_text("new")
            async with await self.resumed(client, session.state) as again:
                self.assertEqual(await output_of(again, "cat mine seed later made"), "newnewnewmade")
        self.assertFalse((self.dir / "snapshots").exists())


def outputs_in(call):
    return [item["output"] for item in call.input if item.get("type", "").endswith("_output")]


def shell(cmd, **more):
    return [
        function_call(
            "exec_command", {"cmd": cmd, "yield_time_ms": 30000, **more}, call_id=os.urandom(4).hex()
        )
    ]


def answer_with_all_outputs(call):
    return [assistant_message(json.dumps(outputs_in(call)))]


class Turns(Case):
    def turn(self, steps, start="Go.", tools=None, **settings):
        model = ScriptedModel([*steps, ModelStep.respond(answer_with_all_outputs)])
        self.agent = SandboxAgent(
            name="coder", model=model, capabilities=[Shell(configure_tools=tools), Filesystem()]
        )
        self.config = RunConfig(
            sandbox=SandboxRunConfig(client=new_client(**settings)), tracing_disabled=True
        )
        return Runner.run(self.agent, start, run_config=self.config)

    async def test_an_agent_writes_a_program_talks_to_it_and_reads_of_a_fault(self):
        def type_a_number(call):
            key = int(re.search(r"session ID (\d+)", outputs_in(call)[-1])[1])
            arguments = {"session_id": key, "chars": "7\n", "yield_time_ms": 30000}
            return [function_call("write_stdin", arguments, call_id="typed")]

        patch = "*** Begin Patch\n*** Add File: job.py\n+print(6 * int(input()))\n*** End Patch\n"
        steps = [
            [
                ResponseCustomToolCall(
                    type="custom_tool_call", name="apply_patch", call_id="patched", input=patch
                )
            ],
            shell(HOG),
            shell("python3 job.py", tty=True, yield_time_ms=0),
            ModelStep.respond(type_a_number),
        ]
        _, killed, _, answered = json.loads((await self.turn(steps, memory_mb=96)).final_output)
        self.assertRegex(killed, r"(?s)exited with code 137.*\[sandbox: oom\].*96 MiB")
        self.assertRegex(answered, r"(?s)exited with code 0.*\n42\r\n")

    async def test_a_turn_that_waits_for_approval_goes_on_with_its_files(self):
        async def is_a_read(_context, arguments, _call_id):
            return arguments["cmd"].startswith("cat")

        def guard(tools):
            tools.exec_command.needs_approval = is_a_read

        paused = await self.turn([shell("echo kept >note"), shell("cat note")], tools=guard)
        await self.check_nothing_is_left()
        state = await RunState.from_string(self.agent, paused.to_state().to_string())
        state.approve(state.get_interruptions()[0])
        result = await Runner.run(self.agent, state, run_config=self.config)
        self.assertIn("Output:\nkept\n", json.loads(result.final_output)[-1])

    async def test_a_turn_that_fails_or_is_cancelled_leaves_nothing(self):
        with self.assertRaisesRegex(RuntimeError, "the model is down"):
            await self.turn([shell("sleep 100", yield_time_ms=0), RuntimeError("the model is down")])
        await self.check_nothing_is_left()

        async def has_begun():
            return (folder / "begun").exists()

        folder = self.folder()
        task = asyncio.create_task(self.turn([shell("touch /out/begun; sleep 100")], mounts={folder: "/out"}))
        await eventually(has_begun)
        task.cancel()
        with self.assertRaises(asyncio.CancelledError):
            await task
