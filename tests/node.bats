#!/usr/bin/env bats
# The Node package. tests/cases.bats has what it shares with the other front ends.
load support/helpers
load support/origin

TESTS=$BATS_TEST_DIRNAME/node
OLDEST=$TOOLS/node-oldest/bin/node
CURRENT=$TOOLS/node-current/bin/node

# The long sleeps run beside the other tests, and the last two look at how they ended.
setup_file() {
    [ "$PASS" = once ] || return 0
    node "$TESTS/forty_seconds.js" >"$BATS_FILE_TMPDIR/node.slept" 2>&1 3>&- &
    echo $! >"$BATS_FILE_TMPDIR/node.pid"
    [ -d "$TOOLS/pi" ] || return 0
    "$TOOLS/pi/bin/node" "$TESTS/pi/forty_seconds.js" >"$BATS_FILE_TMPDIR/pi.slept" 2>&1 3>&- &
    echo $! >"$BATS_FILE_TMPDIR/pi.pid"
}

teardown_file() {
    for name in node pi; do
        [ ! -e "$BATS_FILE_TMPDIR/$name.pid" ] || [ -s "$BATS_FILE_TMPDIR/$name.slept" ] ||
            kill "$(<"$BATS_FILE_TMPDIR/$name.pid")"
    done
    [ ! -e "$BATS_FILE_TMPDIR/site.pids" ] || SITE=$BATS_FILE_TMPDIR/site stop_origins
}

# passes NODE [OPTION...] FILE: every test in it does.
passes() {
    mkdir -p tmp
    run env TMPDIR="$PWD/tmp" SMALL="$SMALL" "$1" --test-reporter=tap "${@:2}"
    is "$status" 0
    has "$output" "ok 1 "
}

# Whether the box and the workspace are gone.
cleared() {
    [ -z "$(sleepers)$(ls -A tmp)" ]
}

# Whether every process that was started with this TMPDIR is gone too.
nothing_left() {
    ! grep -qsxzF "TMPDIR=$PWD/tmp" /proc/[0-9]*/environ && cleared
}

# slept NAME: prints what that background job did.
slept() {
    tail --pid "$(<"$BATS_FILE_TMPDIR/$1.pid")" -s 0.1 -f /dev/null
    cat "$BATS_FILE_TMPDIR/$1.slept"
}

@test "calls, callbacks, signals, kernels and closing, on the system's Node" {
    passes node "$TESTS/calls.test.js"
}

@test "a sandbox survives its kern-cell, on the system's Node" {
    passes node "$TESTS/survival.test.js"
}

@test "stdin and files are streamed, on the system's Node" {
    passes node "$TESTS/streams.test.js"
}

@test "node: a sandbox that lasts, its processes, ports and files" {
    passes node "$TESTS/lasting.test.js"
}

@test "node: tools, and a kernel's init" {
    passes node "$TESTS/tools.test.js"
}

@test "node: named sandboxes" {
    passes node "$TESTS/named.test.js"
}

@test "node: runMany" {
    passes node "$TESTS/batch.test.js"
}

@test "node: drafts" {
    passes node "$TESTS/draft.test.js"
}

# bats test_tags=once
@test "options, errors and the calls on Node 18" {
    needs node-oldest
    for subject in options calls survival streams lasting named batch tools; do
        passes "$OLDEST" "$TESTS/$subject.test.js"
    done
}

# bats test_tags=once
@test "options, errors and the calls on the newest Node" {
    needs node-current
    for subject in options calls survival streams lasting named batch tools; do
        passes "$CURRENT" "$TESTS/$subject.test.js"
    done
}

# bats test_tags=once
@test "many calls at once share a few fds and the cores, and a dropped sandbox is closed" {
    ulimit -n 300
    passes node --expose-gc "$TESTS/many.test.js"
}

@test "an idle sandbox lets Node end, and nothing is left after that, after exit or after SIGKILL" {
    mkdir tmp
    for ending in idle:0 background:0 orphan:0 exit:0 kill:137; do
        run env TMPDIR="$PWD/tmp" timeout 60 node "$TESTS/lifetime.js" "${ending%:*}" "$MARK"
        is "$status $output" "${ending#*:} done"
        eventually nothing_left
    done
}

# bats test_tags=once
@test "the sandbox of a worker thread ends with the thread" {
    mkdir tmp
    TMPDIR=$PWD/tmp background node "$TESTS/lifetime.js" worker "$MARK" >said
    eventually test -s said
    is "$(<said)" "done"
    eventually cleared
    kill -0 $!
}

# bats test_tags=once
@test "the terminal's Ctrl-C reaches only Node" {
    is "$(setsid --wait node "$TESTS/lifetime.js" interrupt)" "done"
}

# bats test_tags=once
@test "a strict TypeScript program compiles against the types and runs, as a module and as CommonJS" {
    needs typescript node-oldest
    mkdir -p node_modules/kern-sandbox/lib/bindings
    cp "$BATS_TEST_DIRNAME/../package.json" node_modules/kern-sandbox
    cp -r "$BATS_TEST_DIRNAME/../lib/bindings/node" node_modules/kern-sandbox/lib/bindings
    ln -s "$TOOLS/typescript/node_modules/@types" node_modules
    cp "$TESTS/consumer.mts" consumer.mts
    cp "$TESTS/consumer.mts" consumer.cts
    "$TOOLS/typescript/node_modules/.bin/tsc" --strict --exactOptionalPropertyTypes --module node16 --target es2022 \
        consumer.mts consumer.cts
    for program in consumer.mjs consumer.cjs; do
        is "$("$OLDEST" "$program")" $'42 undefined null 0 string\nfalse 1 MountRefused'
    done
}

# bats test_tags=once
@test "fetch in a Node cell goes through the proxy under egressAllow" {
    needs node-current
    start_origin PLAIN
    start_origin OTHER
    printf hello >"$SITE/greeting"
    is "$("$CURRENT" "$TESTS/fetch.js" "$PLAIN" "$OTHER")" "[\"hello\\nfalse\\n\",\"\",[\"127.0.0.1:$OTHER\"]]"
}

# bats test_tags=once
@test "a sleep of 40 s finishes under a timeout of 60 s" {
    is "$(slept node)" "slept slept slept"
}

# bats test_tags=once
@test "a sleep of 40 s finishes under a timeout of 60 s in pi" {
    needs pi
    is "$(slept pi)" "slept slept"
}
