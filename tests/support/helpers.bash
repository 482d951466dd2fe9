# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # shared with the suites, and with bats's "run"
# Every suite loads this. The kern under test and "probe" are on PATH, and KERN_HOME is one store for the whole pass.
bats_require_minimum_version 1.5.0

SUPPORT=$BATS_TEST_DIRNAME/support
# A guest with no registry names other images.
PYTHON=${PYTHON:-$REGISTRY/kern/python}
SMALL=${SMALL:-$REGISTRY/kern/small}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    VERDICT=$BATS_TEST_TMPDIR/verdict.json
    # As the argument of a sleep, it tells this test's processes from all others.
    MARK=60.$RANDOM$RANDOM
    STARTED=()
}

teardown() {
    [ ${#STARTED[@]} = 0 ] || kill "${STARTED[@]}" 2>/dev/null || true
    await_store "$BATS_TEST_TMPDIR/store"
    chmod -R u+rwX "$BATS_TEST_TMPDIR" 2>/dev/null || true
}

# await_store STORE: the background jobs, which compile and wait for the disk, hold these locks.
await_store() {
    for lock in "$1"/images/*/{image.json,boot}; do
        [ ! -e "$lock" ] || flock "$lock" true
    done
}

# For setup_file: a run that has to pull says so on stderr.
pull_images() {
    for image in "$PYTHON" "$SMALL"; do
        kern pull --quiet "$image" | kern unpack >/dev/null
    done
}

fresh_store() {
    export KERN_HOME=$BATS_TEST_TMPDIR/store
}

# background COMMAND...: sets $! and ends it with the test.
background() {
    "$@" 3>&- &
    STARTED+=($!)
}

# box [OPTIONS] IMAGE COMMAND...: sets $status, $output and $stderr, and writes $VERDICT.
box() {
    rm -f "$VERDICT"
    status=0
    kern run --verdict "$VERDICT" "$@" >"$BATS_TEST_TMPDIR/.out" 2>"$BATS_TEST_TMPDIR/.err" || status=$?
    output=$(<"$BATS_TEST_TMPDIR/.out")
    stderr=$(<"$BATS_TEST_TMPDIR/.err")
}

# field FILTER: from the last verdict.
field() {
    jq -r "$1" "$VERDICT"
}

# is ACTUAL EXPECTED
is() {
    [ "$1" = "$2" ] || { printf 'expected: %s\n     got: %s\n' "$2" "$1" >&2 && return 1; }
}

# has TEXT PART
has() {
    [[ $1 == *"$2"* ]] || { printf 'expected to find: %s\n              in: %s\n' "$2" "$1" >&2 && return 1; }
}

# lacks TEXT PART
lacks() {
    [[ $1 != *"$2"* ]] || { printf 'expected not to find: %s\n                  in: %s\n' "$2" "$1" >&2 && return 1; }
}

# ended FAULT CODE: in the verdict and in kern's own exit code. FAULT is "null" for none.
ended() {
    is "$(field '"\(.fault.type) \(.exit_code)"') $status" "$1 $2 $2" || { cat "$VERDICT" >&2 && return 1; }
}

# refuses CODE PART COMMAND...: it exits so, with one line on stderr that holds PART, and nothing on stdout.
refuses() {
    run --separate-stderr "${@:3}"
    is "$status ${#stderr_lines[@]} [$output]" "$1 1 []" && has "$stderr" "$2"
}

# eventually COMMAND...: within half a minute.
eventually() {
    for _ in $(seq 600); do
        ! "$@" || return 0
        sleep 0.05
    done
    echo "never came true: $*" >&2
    return 1
}

# The pids of "sleep $MARK", and whether there is one.
sleepers() {
    pgrep -f "^sleep $MARK\$"
}

# Whether no process has $MARK in its command line, as kern's own do.
all_gone() {
    ! pgrep -f "$MARK" >/dev/null
}

# needs NAME...: tools from tests/support/tools.d, which are then at $TOOLS/NAME. tests/run installs those that a suite
# names so.
needs() {
    for tool in "$@"; do
        [ ! -e "$TOOLS/$tool.missing" ] || skip "$(<"$TOOLS/$tool.missing")"
        [ -d "$TOOLS/$tool" ] || { echo "the tool $tool was not installed" >&2 && return 1; }
    done
}
