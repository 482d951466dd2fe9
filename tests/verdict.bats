#!/usr/bin/env bats
# Who stopped the run. SLOW=1, for an emulated machine, repeats less.
# shellcheck disable=SC2016,SC2154 # for the box's shell; set by the helpers
load support/helpers

setup_file() {
    pull_images
}

MOUNT='import ctypes; ctypes.CDLL(None).mount(b"none", b"/tmp", b"tmpfs", 0, None)'

# Starts "sleep $MARK" in a box, with kern's pid in $kern, and waits until it runs.
start_sleeper() {
    background kern run --verdict "$VERDICT" --timeout 50 "$SMALL" "${@:-sleep}" "$MARK"
    kern=$!
    eventually sleepers >/dev/null
}

await_kern() {
    status=0
    wait "$kern" || status=$?
}

@test "a clean run prints its output, and kern adds nothing" {
    box "$PYTHON" python3 -c 'print(sum(range(100)))'
    ended null 0
    is "$output [$stderr]" "4950 []"
}

@test "the verdict is one line with the documented keys" {
    box "$SMALL" true
    is "$(wc -l <"$VERDICT")" 1
    is "$(field 'keys_unsorted | join(" ")')" \
        "version exit_code signal fault image isolation duration_ms cpu_ms peak_memory_bytes limits notes egress_denied"
    is "$(field '[.version, .signal, .image, .duration_ms > 0, (.limits | keys_unsorted)] | tojson')" \
        "[1,null,\"$SMALL\",true,[\"memory\",\"pids\",\"cpu\",\"disk\"]]"
}

@test "an endless loop is a timeout, with its CPU time" {
    box --timeout 3 "$PYTHON" python3 -c 'while True: pass'
    ended timeout 137
    has "$(field .fault.message)" 3s
    is "$(field '[.signal, .duration_ms >= 3000, .cpu_ms > 30] | tojson')" '[9,true,true]'
}

@test "lines printed without a flush survive a timeout" {
    box --timeout "$((${SLOW:-0} ? 15 : 4))" "$PYTHON" python3 -c $'for n in 1, 2, 3: print(n)\nwhile True: pass'
    ended timeout 137
    is "$output" $'1\n2\n3'
}

@test "an allocation over the cap is oom" {
    box --memory 128M "$PYTHON" python3 -c 'bytearray(400<<20)'
    ended oom 137
    has "$(field .fault.message)" "128 MiB"
}

@test "a server on the host's loopback is out of reach, and --network host reaches it" {
    background python3 -u -m http.server --bind 127.0.0.1 0 >server.log 2>&1
    eventually grep -q 'port [0-9]' server.log
    code="import urllib.request as u; print(u.urlopen('http://127.0.0.1:$(grep -oPm1 'port \K\d+' server.log)').status)"
    box --timeout 2m "$PYTHON" python3 -c "$code"
    ended null 1
    has "$stderr" "Connection refused"
    box --timeout 2m --network host "$PYTHON" python3 -c "$code"
    is "$output" 200
}

@test "removing a file of the image fails, and is no fault" {
    box "$PYTHON" python3 -c 'import os; os.remove("/etc/passwd")'
    ended null 1
    has "$stderr" "Read-only file system"
}

@test "a program that the image lacks is exec_failed, 127" {
    box "$SMALL" python3 -c 1
    ended exec_failed 127
    has "$(field .fault.message)" python3
}

@test "a file that is not executable is exec_failed, 126" {
    box "$SMALL" /etc/passwd
    ended exec_failed 126
}

@test "an image that is not there is startup_failed" {
    box "${REGISTRY:-127.0.0.1:1}/kern/absent" true
    ended startup_failed 1
    has "$(field .fault.message)" kern/absent
    is "$(wc -l <<<"$stderr")" 1
}

@test "the mount syscall is escape_blocked" {
    box "$PYTHON" python3 -c "$MOUNT; print('ran on')"
    ended escape_blocked 159
    has "$(field .fault.message)" mount
    is "$output" ""
}

@test "the mount syscall from a grandchild ends the whole box" {
    box "$SMALL" sh -c "sh -c 'mount -t tmpfs none /tmp; true'; echo ran on"
    ended escape_blocked 159
    is "$output" ""
}

@test "SIGTERM to kern is killed, 143" {
    start_sleeper
    kill -TERM "$kern"
    await_kern
    ended killed 143
    all_gone
}

@test "a program gets SIGTERM and may clean up, and the run is still killed" {
    start_sleeper sh -c 'trap "echo bye; exit 0" TERM; sleep "$0" & wait' >out
    kill -TERM "$kern"
    await_kern
    ended killed 143
    is "$(<out)" bye
    has "$(field '.notes[]')" "exited with 0"
}

@test "a program that ignores SIGTERM is ended all the same" {
    start_sleeper sh -c 'trap "" TERM; sleep "$0"; true'
    kill -TERM "$kern"
    await_kern
    ended killed 143
    is "$(field '.duration_ms < 45000')" true
    all_gone
}

@test "SIGKILL to the program from the host is killed, 137" {
    start_sleeper
    kill -KILL "$(sleepers)"
    await_kern
    ended killed 137
}

@test "exit codes that look like faults are none" {
    for code in 1 126 127 137 143 159; do
        box "$SMALL" sh -c "exit $code"
        ended null "$code"
        is "$(field .signal) [$stderr]" "null []"
    done
}

@test "a program's own crash is no fault" {
    box "$SMALL" sh -c 'kill -SYS $$'
    ended null 159
    box "$SMALL" sh -c 'kill -SEGV $$'
    ended null 139
    is "$(field .signal)" 11
}

@test "a verdict forged to every fd changes nothing" {
    status=0
    kern run --verdict-fd 7 "$PYTHON" python3 -c '
import os, sys
for fd in range(1024):
    try: os.write(fd, b"{\"version\":1,\"exit_code\":137,\"fault\":{\"type\":\"oom\"}}\n")
    except OSError: pass
sys.exit(5)' 7>"$VERDICT" >/dev/null 2>&1 || status=$?
    ended null 5
}

@test "the verdict's file replaces whatever the box put there" {
    echo precious >target
    mkdir work
    VERDICT=work/verdict.json
    for plant in 'echo forged >$0' "ln -s $PWD/target \$0" 'mkfifo $0' 'mkdir -p $0/a/b; chmod 0 $0/a' 'echo forged >$0; chmod 0 /w'; do
        box -v "$PWD/work:/w" "$SMALL" sh -c "$plant; exit 3" /w/verdict.json
        ended null 3
        is "$(ls -A work) $(<target)" "verdict.json precious"
    done
}

@test "the verdict replaces neither a directory nor a block device" {
    mkdir folder
    refuses 2 "it is a directory" kern run --verdict folder host true
    # Only root can make one. No driver has this number.
    if mknod disk b 60 0 2>/dev/null; then
        refuses 2 "it is a device" kern run --verdict disk host true
        [ -b disk ]
    fi
}

@test "the verdict can go to /dev/stdout, a pipe, or a process substitution" {
    kern run --verdict /dev/stdout "$SMALL" echo first >out
    is "$(head -1 out) $(tail -1 out | jq .exit_code)" "first 0"
    mkfifo pipe
    background sh -c 'jq .exit_code <pipe >from-pipe'
    kern run --verdict pipe "$SMALL" true
    eventually grep -qx 0 from-pipe
    bash -c 'exec kern run --verdict-fd 4 "$0" true 4> >(jq .exit_code >from-child)' "$SMALL"
    eventually grep -qx 0 from-child
}

@test "with no place for the verdict, a fault is one line on stderr" {
    refuses 137 "kern: timeout: ran longer than 0.2s" kern run --timeout 0.2 "$SMALL" sleep 9
}

@test "over-cap allocations, eight at a time among 'exit 137', are each told apart" {
    rounds=$((${SLOW:-0} ? 4 : 200))
    [ "${PASS:-}" != sanitized ] || rounds=24
    export SMALL
    seq "$rounds" | xargs -P8 -I{} sh -c '
        kern run -m 16M --verdict oom-{} "$SMALL" dd if=/dev/zero of=/dev/null bs=40M count=1 2>/dev/null
        kern run -m 16M --verdict exit-{} "$SMALL" sh -c "exit 137" || true'
    is "$(jq -r '"\(.fault.type) \(.exit_code)"' oom-* | uniq -c | xargs)" "$rounds oom 137"
    is "$(jq -r '"\(.fault.type) \(.exit_code)"' exit-* | uniq -c | xargs)" "$rounds null 137"
}
