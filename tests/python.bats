#!/usr/bin/env bats
# The Python package. The tests themselves are in tests/python, and the shared cases in tests/cases.

load support/helpers
load support/python

SUITES=(test_api test_lifetime test_restart test_streams test_async test_batch test_lasting.Processes test_lasting.Awaited test_named
    test_tools.Calls test_tools.Awaited)

setup_file() {
    stage_package
    # It sleeps beside the other tests, and the last one looks at it.
    if [ "$PASS" = once ] && [ -d "$TOOLS/langchain" ]; then
        "$TOOLS/langchain/bin/python" -m long_calls >"$BATS_FILE_TMPDIR/long" 2>&1 3>&- &
        export SLEEPING=$!
    fi
}

teardown_file() {
    [ -z "${SLEEPING:-}" ] || [ -e "$BATS_FILE_TMPDIR/awake" ] || kill "$SLEEPING" 2>/dev/null || true
}

@test "settings, calls and results, and finding the binary" {
    unit_tests python3 test_api
}

@test "threads, forks, Ctrl-C, and nothing left at any end" {
    unit_tests python3 test_lifetime
}

@test "a sandbox survives its kern-cell" {
    unit_tests python3 test_restart
}

@test "stdin and files as streams" {
    unit_tests python3 test_streams
}

@test "AsyncSandbox" {
    unit_tests python3 test_async
}

@test "run_many and run_many_async" {
    unit_tests python3 test_batch
}

@test "tools" {
    unit_tests python3 test_tools
}

@test "a kernel's init and grace, and text for models" {
    unit_tests python3 test_kernel_init
}

@test "a lasting sandbox: calls, processes, ports and files" {
    unit_tests python3 test_lasting
}

@test "a lasting sandbox: its caps" {
    unit_tests python3 test_lasting_caps
}

@test "named sandboxes" {
    unit_tests python3 test_named
}

@test "credentials and repositories that come and go" {
    unit_tests python3 test_guards
}

@test "drafts" {
    unit_tests python3 test_draft
}

@test "the disk cap of a sandbox" {
    unit_tests python3 test_disk
}

@test "slow callers, what a kernel's timeout ends, and CPU time" {
    unit_tests python3 test_time
}

@test "a forked call is like a cold one" {
    unit_tests python3 test_forked.LikeCold
}

@test "forked calls: lost templates, one-shot calls and batches" {
    unit_tests python3 test_forked.Losses test_forked.OneShot
}

# bats test_tags=once
@test "forked calls with pandas and matplotlib" {
    unit_tests python3 test_forked.Science
}

# bats test_tags=once
@test "the package on Python 3.9" {
    needs python-oldest
    unit_tests "$TOOLS/python-oldest/bin/python3" "${SUITES[@]}"
}

# bats test_tags=once
@test "the package on the newest Python" {
    needs python-newest
    unit_tests "$TOOLS/python-newest/bin/python3" "${SUITES[@]}"
}

# bats test_tags=once
@test "run_many on a Dask cluster: warm templates, and a worker killed midway" {
    needs dask
    "$TOOLS/dask/bin/python" -m unittest test_cluster 3>&-
}

# bats test_tags=once
@test "a 40 s sleep finishes under a 60 s timeout, through every front end" {
    needs langchain
    timeout 120 tail --pid "$SLEEPING" -s 0.1 -f /dev/null
    touch "$BATS_FILE_TMPDIR/awake"
    is "$(<"$BATS_FILE_TMPDIR/long")" "$(printf '%s: awake\n' run_code Sandbox.run_code Sandbox.run Kernel AsyncSandbox \
        run_many kern_code_tool kern_execution_policy)"
}
