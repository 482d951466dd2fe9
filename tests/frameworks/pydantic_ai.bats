#!/usr/bin/env bats
# kern_sandbox.pydantic_ai. The tests themselves are in test_pydantic_ai.py.
load ../support/helpers
load python

setup_file() {
    install_package
}

@test "Pydantic AI: the cases of WorkspaceBackendSuite" {
    needs pydantic-ai
    passes pydantic-ai -p anyio "$BATS_TEST_DIRNAME/test_pydantic_ai.py" -k 'TestSuite'
}

@test "Pydantic AI: whole turns, faults, cancels and defaults" {
    needs pydantic-ai
    passes pydantic-ai -p anyio "$BATS_TEST_DIRNAME/test_pydantic_ai.py" -k 'not TestSuite'
}
