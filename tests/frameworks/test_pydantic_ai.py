"""kern_sandbox.pydantic_ai."""

import asyncio
import subprocess
import sys

import anyio
import pytest
from conftest import IMAGE, eventually
from kern_sandbox import AsyncSandbox, SandboxError
from kern_sandbox.pydantic_ai import KernCapability, KernWorkspace
from pydantic_ai import Agent, RunContext, models
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.workspaces import (
    Workspace,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite

models.ALLOW_MODEL_REQUESTS = False
pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("traces")]


@pytest.fixture
async def make(traces):
    """Makes workspaces that end with the test."""
    made = []
    yield lambda **settings: made.append(KernWorkspace(IMAGE, **settings)) or made[-1]
    for workspace in made:
        await workspace.destroy()


class TestSuite(WorkspaceBackendSuite):
    @pytest.fixture
    def backend(self, make, request):
        # The suite skips this case for uid 0.
        return make(user=1000) if "permission_denied" in request.node.name else make()

    @pytest.fixture
    def fresh_backend(self, make):
        return make

    @pytest.fixture
    def attach_backend(self):
        return lambda ref: KernWorkspace(ref=ref)

    @pytest.fixture
    def destroy_environment(self):
        return lambda backend: KernWorkspace(ref=backend.ref).destroy()


def shell_agent(**options):
    """Its model runs the prompt as a command, and answers with what the tool returned."""

    def model(messages, _):
        last = messages[-1].parts[-1]
        if isinstance(last, ToolReturnPart):
            return ModelResponse([TextPart(last.content)])
        return ModelResponse([ToolCallPart("shell", {"command": last.content})])

    async def shell(ctx: RunContext, command: str) -> str:
        result = await ctx.workspace.run(command, shell=True)
        return f"{result.stdout}{result.stderr}exit {result.exit_code}"

    return Agent(FunctionModel(model), tools=[shell], **options)


class TestAgent:
    async def test_a_turn_works_in_it_and_the_block_ends_it(self, traces):
        async with KernWorkspace(IMAGE) as workspace:
            await Workspace(workspace).write_text("job.py", "print(6 * 7)")
            turn = await shell_agent().run(f"{traces.sleep} & python3 job.py", workspace=workspace)
            assert turn.output == "42\nexit 0"
            eventually(traces.is_sleeping)
        assert not traces.is_sleeping()

    async def test_a_conversation_keeps_its_workspace_and_another_has_its_own(self):
        agent = shell_agent(capabilities=[KernCapability(IMAGE, env={"WORD": "kept"})])
        try:
            first = await agent.run("echo $WORD >/tmp/note")
            again = await agent.run("cat /tmp/note", message_history=first.all_messages())
            other = await agent.run("test -e /tmp/note")
            assert (again.output, other.output) == ("kept\nexit 0", "exit 1")
        finally:
            for found in await AsyncSandbox.list():
                await KernWorkspace(ref=WorkspaceRef(provider="kern", id=found.name)).destroy()

    async def test_a_ref_does_not_lead_the_capability_to_another_sandbox(self, make):
        own = make(name="own")
        await own.write_bytes("/tmp/note", b"own ")
        named = shell_agent(capabilities=[KernCapability(name="own")])
        assert (await named.run("cat /tmp/note", workspace=own.ref)).output == "own exit 0"
        with pytest.raises(Exception, match="own"):
            await shell_agent(capabilities=[KernCapability(IMAGE)]).run("true", workspace=own.ref)
        with pytest.raises(ValueError, match="'local'"):
            KernWorkspace(ref=WorkspaceRef(provider="local", id="own"))

    async def test_another_process_attaches_by_ref_after_the_first_has_gone(self, traces):
        script = f"""if True:
            import asyncio
            from kern_sandbox.pydantic_ai import KernWorkspace
            workspace = KernWorkspace({IMAGE!r}, env={{"WORD": "theirs"}})
            asyncio.run(workspace.run("echo kept >/tmp/note; {traces.sleep} &", shell=True))
            print(workspace.ref.id)"""
        name = await asyncio.to_thread(subprocess.check_output, [sys.executable, "-c", script], text=True)
        async with KernWorkspace(ref=WorkspaceRef(provider="kern", id=name.strip())) as workspace:
            turn = await shell_agent().run("cat /tmp/note; echo $WORD", workspace=workspace)
            assert turn.output == "kept\ntheirs\nexit 0"
            assert traces.is_sleeping()

    async def test_each_fault_arrives_as_what_it_is(self, make, traces):
        workspace, agent = make(memory_mb=64, max_output_bytes=1000), shell_agent()
        large = await agent.run("python3 -c 'b\"x\" * (300 << 20)'", workspace=workspace)
        assert "[sandbox: oom]" in large.output and large.output.endswith("exit 137")
        assert (await agent.run("exit 137", workspace=workspace)).output == "exit 137"
        assert "[sandbox: killed]" in (await agent.run("kill -9 $$", workspace=workspace)).output
        with pytest.raises(WorkspaceOutputLimitError) as long:
            await workspace.run(["seq", "10000"])
        assert (long.value.limit, long.value.stdout[:4]) == (1000, "1\n2\n")
        with pytest.raises(WorkspaceTimeoutError) as late:
            await make(timeout_s=1).run(f"echo begun; {traces.sleep}", shell=True)
        assert late.value.stdout == "begun\n" and not traces.is_sleeping()

    async def test_bad_input_is_told_from_a_sandbox_that_is_gone(self, make):
        workspace = make()
        calls = [
            lambda: workspace.run(["echo", "\0"]),
            lambda: workspace.run(["true"], timeout=0),
            lambda: workspace.read_bytes("/\0"),
            lambda: workspace.exists("/\0"),
        ]
        for error in ValueError, WorkspaceUnavailableError:
            for call in calls:
                with pytest.raises(error):
                    await call()
            await KernWorkspace(ref=workspace.ref).destroy()
        with pytest.raises(SandboxError, match="memory_mb"):
            await make(memory_mb=-1).working_dir()
        with pytest.raises(WorkspaceUnavailableError, match="absent"):
            async with KernWorkspace(f"{IMAGE}:absent") as missing:
                await missing.run(["true"])

    async def test_a_cancel_during_the_start_loses_no_ref(self, make):
        workspace = make()
        with anyio.move_on_after(0) as scope:
            await workspace.working_dir()
        assert scope.cancelled_caught
        await asyncio.to_thread(eventually, lambda: workspace.ref)
        assert [found.name for found in await AsyncSandbox.list()] == [workspace.ref.id]

    @pytest.mark.parametrize("has_begun", [False, True])
    async def test_a_cancelled_block_leaves_nothing(self, traces, has_begun):
        async def work():
            async with KernWorkspace(IMAGE) as workspace:
                await workspace.run(traces.sleep.split())

        async with anyio.create_task_group() as group:
            group.start_soon(work)
            if has_begun:
                await asyncio.to_thread(eventually, traces.is_sleeping)
            group.cancel_scope.cancel()
        assert await AsyncSandbox.list() == []

    async def test_by_default_nothing_of_the_hosts_is_reached(self, make, reaches_the_host, tmp_path):
        assert (await make().run(reaches_the_host, shell=True)).stdout == ""
        assert not await make().exists(f"{tmp_path}/secret")
        opened = make(network=True, env={"HOST_TOKEN": "x"}, mounts={tmp_path: str(tmp_path)})
        assert (await opened.run(reaches_the_host, shell=True)).stdout.split() == ["variable", "file", "port"]

    async def test_a_huge_file_is_not_read_and_a_dangling_link_does_not_exist(self, make):
        workspace = Workspace(make())
        await workspace.run("truncate -s 65M huge; ln -s absent link", shell=True)
        with pytest.raises(OSError, match="more than the limit"):
            await workspace.read_bytes("huge")
        assert not await workspace.exists("link")
