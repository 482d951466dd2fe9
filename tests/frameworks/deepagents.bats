#!/usr/bin/env bats
# kern_sandbox.deepagents. The tests themselves are in test_deepagents.py.
load ../support/helpers
load python

setup_file() {
    install_package
}

@test "deepagents: the cases of SandboxIntegrationTests" {
    needs deepagents
    passes deepagents -p asyncio -o asyncio_mode=auto "$BATS_TEST_DIRNAME/test_deepagents.py" -k 'TestSuite'
}

@test "deepagents: whole turns, faults, cancels and defaults" {
    needs deepagents
    passes deepagents -p asyncio -o asyncio_mode=auto "$BATS_TEST_DIRNAME/test_deepagents.py" -k 'not TestSuite'
}
