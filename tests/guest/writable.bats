#!/usr/bin/env bats
# --writable, whose changes a tmpfs cannot hold before Linux 6.6.
# shellcheck disable=SC2154 # set by "box"

load ../support/helpers
load ../support/cells

left_behind() {
    find "${TMPDIR:-/tmp}" /var/tmp -maxdepth 1 -name 'kern-root.*'
}

@test "a directory of the image can be removed and made again, and nothing is left" {
    local script='rm -rf /etc && mkdir /etc && ls -A /etc && echo empty'
    box --timeout 2m --writable "$SMALL" sh -c "$script"
    is "$status $output [$stderr] [$(left_behind)]" "0 empty [] []"
    for _ in 1 2 3; do code "$script" '{"language": "sh", "timeout_s": 120}'; done | cells --writable "$SMALL"
    is "$(stream stdout | xargs) [$(left_behind)]" "empty empty empty []"
    test -e /srv/small/etc/passwd
}

@test "what is written there is under a cap" {
    box --timeout 2m --writable -m 32M --disk 32M "$SMALL" sh -c 'head -c 100000000 /dev/zero >/large && sleep 60'
    [[ $(field .fault.type) =~ ^(oom|disk_full)$ || $stderr == *"No space"* ]]
}

@test "what a killed kern has left goes with the next run" {
    background kern run --timeout 2m --writable "$SMALL" sleep "$MARK"
    eventually sleepers
    kill -KILL $!
    eventually all_gone
    box --timeout 2m --writable "$SMALL" true
    is "$(left_behind)" ""
}

@test "an image that has a JVM is shown the real cgroup, read-only" {
    mkdir jdk
    echo 'JAVA_VERSION="21.0.1"' >jdk/release
    grep -q ^cpuset /proc/cgroups || skip "this kernel lists too few controllers for a JVM"
    # shellcheck disable=SC2016 # for the box's shell
    box --timeout 2m -m 64M -v "$PWD/jdk:/jdk:ro" -e JAVA_HOME=/jdk "$SMALL" sh -c \
        'echo "[$JAVA_TOOL_OPTIONS]"; grep -c " ro,.* cgroup2 " /proc/self/mountinfo; cat /sys/fs/cgroup/memory.max'
    is "$output" $'[]\n1\n67108864'
}
