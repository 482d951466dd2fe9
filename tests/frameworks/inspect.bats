#!/usr/bin/env bats
# kern_sandbox.inspect_ai. The tests themselves are in test_inspect.py.
load ../support/helpers
load python

setup_file() {
    install_package
}

@test "Inspect: the cases of self_check" {
    needs inspect
    passes inspect -p anyio "$BATS_TEST_DIRNAME/test_inspect.py" -k 'test_suite'
}

@test "Inspect: whole turns, faults, cancels and defaults" {
    needs inspect
    passes inspect -p anyio "$BATS_TEST_DIRNAME/test_inspect.py" -k 'not test_suite'
}
