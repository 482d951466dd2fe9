"""kern_sandbox.deepagents."""

import asyncio

import pytest
from conftest import IMAGE, eventually
from deepagents import create_deep_agent
from deepagents.backends import LocalShellBackend
from kern_sandbox import SandboxError
from kern_sandbox.deepagents import KernSandbox
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_tests.integration_tests import SandboxIntegrationTests

# The cases that expect what deepagents itself does not do, whatever the backend.
ABSOLUTE = "it expects relative paths from glob, and deepagents gives absolute ones"
OUTDATED = {
    "test_glob": ABSOLUTE,
    "test_glob_basic_pattern": ABSOLUTE,
    "test_glob_hidden_files_explicitly": ABSOLUTE,
    "test_glob_with_character_class": ABSOLUTE,
    "test_glob_with_question_mark": ABSOLUTE,
    "test_glob_with_directories": "it expects directories from glob, and deepagents gives only files",
    "test_write_existing_file_fails": "it expects write to refuse a file that exists, and deepagents replaces it",
}


class TestSuite(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls):
        with KernSandbox(IMAGE) as backend:
            assert backend.execute("ln -s python3 /usr/bin/python").exit_code == 0
            yield backend

    @pytest.fixture(autouse=True)
    def expect_the_outdated_to_fail(self, request):
        if reason := OUTDATED.get(request.node.originalname):
            request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))


@pytest.mark.parametrize("name", OUTDATED)
def test_an_outdated_case_fails_at_the_same_line_on_the_local_backend(name, tmp_path, traces):
    def failing_line(backend):
        with pytest.raises(AssertionError) as failure:
            getattr(TestSuite(), name)(backend, str(tmp_path))
        return failure.traceback[-1].lineno

    with KernSandbox(IMAGE) as backend:
        assert failing_line(backend) == failing_line(LocalShellBackend(tmp_path, virtual_mode=False))


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


def agent_that_calls(backend, *calls):
    steps = [
        AIMessage("", tool_calls=[{"name": name, "args": args, "id": f"call{number}"}])
        for number, (name, args) in enumerate(calls)
    ]
    return create_deep_agent(ScriptedModel(messages=iter([*steps, AIMessage("done")])), backend=backend)


def answers(backend, *calls, awaited=False):
    """What the model reads after each of its tool calls, in one whole turn."""
    agent, question = agent_that_calls(backend, *calls), {"messages": "go"}
    messages = (asyncio.run(agent.ainvoke(question)) if awaited else agent.invoke(question))["messages"]
    assert messages[-1].text == "done"
    return [message.text for message in messages if message.type == "tool"]


@pytest.mark.usefixtures("traces")
class TestAgent:
    @pytest.mark.parametrize("awaited", [False, True])
    def test_it_writes_edits_and_runs_a_program(self, awaited):
        with KernSandbox(IMAGE) as backend:
            *_, ran, found, long = answers(
                backend,
                ("write_file", {"file_path": "/app/job.py", "content": "print(6 * 6)"}),
                ("edit_file", {"file_path": "/app/job.py", "old_string": "* 6", "new_string": "* 7"}),
                ("execute", {"command": "echo a; echo b >&2; python3 /app/job.py"}),
                ("grep", {"pattern": "6 * 7", "path": "/app"}),
                ("execute", {"command": "seq 100000"}),
                awaited=awaited,
            )
            assert ran.startswith("a\nb\n42\n") and "exit code 0" in ran
            assert "/app/job.py" in found
            assert "/large_tool_results/" in long
            assert backend.execute("grep -hx 54321 /large_tool_results/*").output == "54321\n"

    @pytest.mark.parametrize("awaited", [False, True])
    def test_the_model_reads_each_fault_as_what_it_is_and_goes_on(self, traces, awaited):
        with KernSandbox(IMAGE, memory_mb=64, max_output_bytes=1000) as backend:
            late, large, own, long, *slips, last = answers(
                backend,
                ("execute", {"command": f"echo begun; {traces.sleep}", "timeout": 1}),
                ("execute", {"command": "python3 -c 'b\"x\" * (300 << 20)'"}),
                ("execute", {"command": "exit 137"}),
                ("execute", {"command": "seq 10000"}),
                ("execute", {"command": "echo \0"}),
                ("execute", {"command": "echo \ud800"}),
                ("execute", {"command": "echo alive", "timeout": 0}),
                awaited=awaited,
            )
            assert not traces.is_sleeping()
        assert late.startswith("begun\n") and "[sandbox: timeout]" in late
        assert "[sandbox: oom]" in large and "64 MiB" in large
        assert "exit code 137" in own and "[sandbox" not in own
        assert "truncated" in long
        assert len(slips) == 2 and last.startswith("alive\n")

    def test_a_cancelled_turn_ends_its_command(self, traces):
        async def cancel_midway(agent):
            turn = asyncio.create_task(agent.ainvoke({"messages": "go"}))
            await asyncio.to_thread(eventually, traces.is_sleeping)
            turn.cancel()
            await asyncio.wait([turn])
            await asyncio.to_thread(eventually, lambda: not traces.is_sleeping())

        with KernSandbox(IMAGE) as backend:
            asyncio.run(cancel_midway(agent_that_calls(backend, ("execute", {"command": traces.sleep}))))
            assert backend.execute("echo alive").output == "alive\n"

    def test_by_default_nothing_of_the_hosts_is_reached(self, reaches_the_host, tmp_path):
        with KernSandbox(IMAGE) as backend:
            assert backend.execute(reaches_the_host).output == ""
            assert backend.download_files([f"{tmp_path}/secret"])[0].error == "file_not_found"
        opened = {"network": True, "env": {"HOST_TOKEN": "x"}, "mounts": {tmp_path: str(tmp_path)}}
        with KernSandbox(IMAGE, **opened) as backend:
            assert backend.execute(reaches_the_host).output.split() == ["variable", "file", "port"]

    def test_advice_follows_a_failure_but_never_a_file_that_is_read(self):
        with KernSandbox(IMAGE) as backend:
            failed = backend.execute(
                "python3 -c \"import socket; socket.gethostbyname('a.invalid')\" 2>&1 | tee /log; false"
            )
            assert "The sandbox has no network" in failed.output
            assert "name resolution" in backend.read("/log").file_data["content"]

    def test_a_huge_file_is_not_downloaded(self):
        with KernSandbox(IMAGE) as backend:
            backend.execute("truncate -s 65M /tmp/huge")
            assert "more than the limit" in backend.download_files(["/tmp/huge"])[0].error

    def test_a_bad_setting_raises_and_a_missing_image_is_a_fault(self):
        with pytest.raises(SandboxError, match="memory_mb"):
            KernSandbox(IMAGE, memory_mb=-1)
        with KernSandbox(f"{IMAGE}:absent") as backend:
            assert "[sandbox: startup_failed]" in backend.execute("true").output

    def test_one_that_is_dropped_leaves_nothing(self, traces):
        backend = KernSandbox(IMAGE)
        asyncio.run(backend.aexecute(f"{traces.sleep} &"))
        eventually(traces.is_sleeping)
        assert traces.sandboxes()
