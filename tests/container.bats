#!/usr/bin/env bats
# kern inside a real container with Docker's defaults, as root and as a user.
# shellcheck disable=SC2016,SC2154 # for the container's shell; set by run
# bats file_tags=once
load support/helpers
load support/landlock

setup_file() {
    MACHINE_ABI=$(machine_abi)
    export MACHINE_ABI
}

# as_both SCRIPT: in a container of root's and in one of a user's. It must succeed in each, and print the same, which is
# left in $output. Only root can start the second.
as_both() {
    needs docker-profile
    needs_abi 2
    local outputs=() uids=(0)
    [ "$(id -u)" != 0 ] || uids+=(65534)
    for uid in "${uids[@]}"; do
        run "$SUPPORT/container" "$TOOLS/docker-profile/default.json" "$uid" bash -ec "$1" 3>&-
        is "as $uid: $status" "as $uid: 0"
        outputs+=("$output")
    done
    is "${outputs[-1]}" "${outputs[0]}"
}

@test "the container has Docker's capabilities and filter, and no cgroup to give" {
    as_both 'grep -E "^(CapBnd|NoNewPrivs|Seccomp):" /proc/self/status | xargs
        [ "$(awk "/^CapEff/ { print \$2 }" /proc/self/status)" = "$(printf %016x $((UID ? 0 : 0xa80425fb)))" ]
        probe unshare 0x10000000
        kern run --isolation landlock --verdict-fd 1 host true | jq -r .limits.memory'
    is "$output" $'CapBnd: 00000000a80425fb NoNewPrivs: 0 Seccomp: 2\nOperation not permitted\nwatchdog'
}

@test "no namespaces can be made there, and the error and doctor name Landlock" {
    as_both 'kern run host echo started 2>&1 || echo "exit $?"
        python3 -c "import kern_sandbox as kern; print(kern.run_code(\"1\", image=\"host\").fault.message)" 2>&1 | tail -n 1
        kern doctor --json | jq -r "[.can_start, .checks.namespaces.status, .checks.landlock.status] | @text"
        kern doctor --json --isolation landlock | jq -r "[.can_start, .checks.seccomp.status, .checks.forking.status] | @text"'
    has "${lines[0]}" "startup_failed: make the box's namespaces: Operation not permitted (the weaker --isolation landlock works here"
    is "${lines[1]}" "exit 1"
    has "${lines[2]}" 'the weaker isolation="landlock" works here'
    is "${lines[*]:3}" '[false,"failed","ok"] [true,"ok","ok"]'
}

@test "the README's first Python example passes there" {
    as_both 'sed -n "/^\`\`\`python/,/^\`\`\`\$/{p; /^\`\`\`\$/q}" /opt/source/README.md |
            sed -E "s/(kern\.(run_code|Sandbox)\(.*)\)/\1, image=\"host\", isolation=\"landlock\")/" >page.md
        grep -c isolation page.md
        KERN_IMAGE=host python3 /opt/source/tests/support/examples.py page.md'
    is "$output" $'2\n1 blocks run, 0 failures'
}

@test "the recipe for CI passes there" {
    as_both 'sed -n "/^## AN UNTRUSTED/,/^## JUDGING/p" /opt/source/man/kern-recipes.7.md >page.md
        KERN_IMAGE=host KERN_ISOLATION=landlock python3 /opt/source/tests/support/examples.py page.md
        ls -A /tmp'
    is "$output" "1 blocks run, 0 failures"
}

@test "the table of checks holds there, under the oldest ABI and the machine's" {
    as_both "python3 /opt/source/tests/landlock/table.py 2 $MACHINE_ABI"
    has "$output" " rows, 0 faults"
}

@test "nothing survives a call there" {
    as_both 'python3 /opt/source/tests/landlock/endings.py 2>log || { cat log; false; }'
}

@test "each verdict is given there" {
    as_both 'export KERN_ISOLATION=landlock
        fault() { kern run --verdict verdict "$@" >/dev/null 2>&1 || echo "$? $(jq -r .fault.type verdict)"; }
        fault host sh -c "exit 137"
        fault --timeout 0.3 host sleep 50
        fault --memory 32M host python3 -c "import time; b = bytearray(100 << 20); time.sleep(25)"
        fault --pids-limit 5 host sh -c "for n in \$(seq 20); do sleep 25 & done; wait"
        fault --disk 4M host sh -c "head -c 20M /dev/zero >file; sleep 25"
        fault -v /opt/bin:/opt/bin:ro host /opt/bin/probe mount
        fault host absent
        mkdir volume; echo KEY=secret >volume/.env
        fault -v /work/volume:/work/volume host true'
    is "${lines[*]}" "137 null 137 timeout 137 oom 137 killed 137 disk_full 159 escape_blocked 127 exec_failed 1 startup_failed"
}

@test "a forbidden syscall there ends a forked call, and in a child only that child, with a note" {
    as_both 'export KERN_ISOLATION=landlock
        echo "{\"code\": \"import ctypes; ctypes.CDLL(None).mount(0, 0, 0, 0, 0); print(1)\"}" | kern cell host |
            jq -r "[.started, .fault.type] | @text"
        kern run --verdict-fd 1 -v /opt/bin:/opt/bin:ro host sh -c "/opt/bin/probe mount; exit" 2>/dev/null |
            jq -r "([.exit_code, .fault] | @text), .notes[]"
        kern run --verdict-fd 1 host sh -c "kill -SYS \$\$" 2>/dev/null | jq .fault'
    is "${lines[*]:0:2} ${lines[-1]}" '["forked","escape_blocked"] [159,null] null'
    has "${lines[2]}" "ends only that process"
}
