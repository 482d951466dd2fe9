#!/usr/bin/env bats
# The Python adapters as extras of the wheel.
# bats file_tags=once
load ../support/helpers
load python

setup_file() {
    install_package
}

# is_an_extra NAME MODULE: the tool of that name meets the extra, and without it, the module says what to install.
is_an_extra() {
    local needed
    needed=$(sed -n "s/^Requires-Dist: \(.*\); extra == \"$1\"\$/\1/p" "$PYTHONPATH"/kern_sandbox-*/METADATA)
    run -0 "$TOOLS/$1/bin/python" -m pip install --dry-run --no-index --no-deps --no-cache-dir "kern-sandbox[$1]" "$needed"
    lacks "$output" "does not provide"
    run -1 python3 -S -c "import kern_sandbox.$2"
    has "${lines[-1]}" "ImportError: kern_sandbox.$2 needs "
    has "${lines[-1]}" "; pip install '$needed'"
}

@test "the extra deepagents" {
    needs deepagents
    is_an_extra deepagents deepagents
}

@test "the extra inspect" {
    needs inspect
    is_an_extra inspect inspect_ai
}

@test "the extra openai-agents" {
    needs openai-agents
    is_an_extra openai-agents openai_agents
}

@test "the extra pydantic-ai" {
    needs pydantic-ai
    is_an_extra pydantic-ai pydantic_ai
}
