#!/usr/bin/env bats
# The shared table in cases/, through the command line and through both SDKs.
# shellcheck disable=SC2153,SC2154 # set by the helpers

load support/helpers

CASES=$BATS_TEST_DIRNAME/cases

# drive FRONT_END JUDGE_ARGUMENT...: sets DRIVE to that command.
drive() {
    local driver=(/usr/bin/python3 "$CASES/drive_$1.py")
    [ "$1" != node ] || driver=(node "$CASES/drive_node.js")
    DRIVE=(env SMALL="$SMALL" SCIENCE="$TOOLS/science/lib" "$CASES/judge.py" "${@:2}" -- "${driver[@]}")
}

table() {
    drive "$@" "$CASES"/*.toml
    "${DRIVE[@]}"
}

setup_file() {
    pull_images
    [ "$PASS" = once ] || return 0
    for front_end in cli python node; do
        drive "$front_end" --jobs 1 "$CASES/slow/sleep.toml"
        setsid "${DRIVE[@]}" >"$BATS_FILE_TMPDIR/slept-$front_end" 2>&1 3>&- &
        echo $! >"$BATS_FILE_TMPDIR/group-$front_end"
    done
}

has_woken() {
    grep -qs 'cases passed' "$BATS_FILE_TMPDIR/slept-$1"
}

teardown_file() {
    for group in "$BATS_FILE_TMPDIR"/group-*; do
        [ ! -e "$group" ] || has_woken "${group##*-}" || kill -- "-$(<"$group")" || true
    done
}

@test "the command line gives every case's answer, on the OCI image" {
    needs science
    table cli --image "$PYTHON"
}

@test "so it does with no template" {
    needs science
    table cli --image "$PYTHON" --settings '{"warm": false}'
}

@test "so it does in a lasting box, but where a case counts on a fresh one or on the host's view of the files" {
    needs science
    table cli --image "$PYTHON" --settings '{"persist": true}' \
        --only '^(?!each call has a fresh box|a prewarmed box is used once|a symlink or FIFO|a .env that the caller)'
}

# bats test_tags=once
@test "the command line gives every case's answer, on host" {
    table cli --image host
}

# bats test_tags=once
@test "the Python package gives every case's answer, on both images" {
    needs science
    table python --image "$PYTHON" --image host
}

# bats test_tags=once
@test "the Node package gives every case's answer, on both images" {
    needs science
    table node --image "$PYTHON" --image host
}

# bats test_tags=once
@test "the judge fails a wrong answer of each kind" {
    while read -r wrong; do
        printf '[[case]]\nname = "wrong"\n[[case.step]]\nrun = ["echo", "a"]\n%s\n' "$wrong"
    done >wrong.toml <<'END'

expect.stdout = "b"
expect.stdout = { has = ["a", "b"] }
expect.stdout = { lacks = "a" }
expect.stdout = { matches = "a" }
expect.stdout = { min = 3 }
expect.stdout = { max = 1 }
expect = { stdout = {}, results = [{}] }
expect = { stdout = {}, fault.type = "oom" }
expect = { stdout = {}, limits.keys = ["memory"] }
expect = { stdout = {}, exit_code = false }
raises = "SandboxError"
END
    drive cli wrong.toml
    run -1 "${DRIVE[@]}"
    is "${lines[-1]}" "0 of 12 cases passed"
}

# bats test_tags=once
@test "a 40 s sleep finishes under a 60 s timeout, through each front end" {
    for front_end in cli python node; do
        eventually has_woken "$front_end" || eventually has_woken "$front_end"
        is "$(<"$BATS_FILE_TMPDIR/slept-$front_end")" "1 of 1 cases passed"
    done
}
