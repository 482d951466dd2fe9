#!/usr/bin/env bats
# When a protection cannot be applied, the program does not start, or the verdict says what it lacks.
# This is the quick part; make test-inject fails every call of the set-up.
# shellcheck disable=SC2154 # set by run
load support/helpers

setup_file() {
    pull_images
}

# failing CALL[:when=N] OPTIONS...: a run in which that syscall fails.
failing() {
    rm -f "$VERDICT"
    run --separate-stderr strace -f -qq -o trace -e "trace=${1%%:*}" -e "inject=$1:error=EIO" \
        kern run --verdict "$VERDICT" -v .:/w:ro "${@:2}" "$SMALL" echo started
    grep -q INJECTED trace
}

@test "each set-up call that fails is startup_failed, with a cause" {
    for call in socketpair signalfd4 unshare setns setsid sethostname mount fsopen fsmount open_tree mount_setattr \
        move_mount pivot_root umount2 fchdir close_range capset seccomp setpgid; do
        failing $call
        is "$call: $(field .fault.type) $status [$output]" "$call: startup_failed 1 []"
        has "${stderr/I\/O/Input/output}" "Input/output error" # musl's words, or glibc's
    done
}

# bats test_tags=once
@test "so is any one of the mounts" {
    strace -f -qq -o trace -e trace=move_mount kern run -v .:/w:ro "$SMALL" true
    for nth in $(seq "$(grep -c 'move_mount(' trace)"); do
        failing "move_mount:when=$nth"
        is "$nth: $(field .fault.type) [$output]" "$nth: startup_failed []"
    done
    [ "$nth" -ge 12 ]
}

sweep() {
    [ "$(uname -m)" = x86_64 ] || skip "the tracer knows only x86-64"
    run python3 -B "$BATS_TEST_DIRNAME/inject/sweep.py" "$SMALL" --scenario image "$@"
}

# bats test_tags=once
@test "a call that kern can do without leaves every protection, or is in the verdict" {
    sweep --only recvfrom,keyctl,eventfd2,prctl@0,prctl@0.0
    is "$status" 0
    has "$output" " told"
}

# bats test_tags=once
@test "the sweep notices a protection that is silently missing" {
    sweep --only setsid --error none
    is "$status" 1
    has "$output" "own session is False"
}

# bats test_tags=once
@test "growth is disk_full even if free space never falls, as when others free as much" {
    [ "$(stat -f -c %T .)" != tmpfs ] || skip "the kernel does not count writes to a tmpfs"
    mkdir volume
    run strace -f -qq -o trace -e trace=fstatfs -e inject=fstatfs:error=EIO \
        kern run --verdict "$VERDICT" --disk 64K -v volume:/v "$SMALL" dd if=/dev/zero of=/v/file bs=1M count=2
    ended disk_full 137
}

# bats test_tags=once
@test "kern leaves no draft of the verdict if it is killed while writing it" {
    mkdir out
    run strace -qq -o trace -e inject=linkat,renameat,renameat2:signal=KILL:error=EIO \
        kern run --verdict out/verdict "$SMALL" true
    is "$status [$(ls -A out)]" "137 []"
}

# bats test_tags=once
@test "a template's child that fails a step of its entry gets no code, and the call starts cold" {
    [ "$(uname -m)" = x86_64 ] || skip "the tracer knows only x86-64"
    run -0 python3 -B "$BATS_TEST_DIRNAME/inject/sweep.py" "$SMALL" --scenario forked --only setns,unshare,capset,seccomp,vfork,sendmsg@0
    has "$output" "ok forked: "
}
