#!/usr/bin/env bats
# kern_sandbox.openai_agents, with the real OpenAI Agents SDK. The tests themselves are in openai_agents_cases.py.

load ../support/helpers
load ../support/python

setup_file() {
    mkdir "$BATS_FILE_TMPDIR/kern_sandbox"
    cp "$BATS_TEST_DIRNAME"/../../lib/bindings/python/kern_sandbox/*.py "$BATS_FILE_TMPDIR/kern_sandbox"
    cp "$BATS_TEST_DIRNAME/openai_agents_cases.py" "$BATS_FILE_TMPDIR"
    export PYTHONPATH=$BATS_FILE_TMPDIR OPENAI_AGENTS_DISABLE_TRACING=1 SMALL
}

# cases CLASS
cases() {
    needs openai-agents
    unit_tests "$TOOLS/openai-agents/bin/python" "openai_agents_cases.$1"
}

@test "openai agents: commands, their faults, and ports" {
    cases Commands
}

@test "openai agents: processes and terminals" {
    cases Processes
}

@test "openai agents: files and manifests" {
    cases Files
}

@test "openai agents: starting, persisting, resuming and deleting" {
    cases Lifetime
}

@test "openai agents: whole agent turns with a scripted model" {
    cases Turns
}

# bats test_tags=once
@test "openai agents: without the framework, the import says what to install" {
    run -1 python3 -S -c 'import kern_sandbox.openai_agents'
    has "${lines[-1]}" "ImportError: kern_sandbox.openai_agents needs openai-agents 0.30; pip install 'openai-agents"
}
