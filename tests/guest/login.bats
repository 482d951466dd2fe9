#!/usr/bin/env bats
# What one kind of login gets. EXPECT_PARENT is a pattern for the cgroup above a box's, or "none".
# shellcheck disable=SC2016 # for the box's shell
load ../support/helpers

@test "login: doctor finds the expected mechanisms, and that all else works" {
    kern doctor --json >"$VERDICT"
    is "$(field '.checks | ([.memory, .pids, .cpu | .mechanism] + [.disk, .seccomp, .overlay | .status]) | join(" ")')" \
        "$EXPECT_LIMITS ok ok ok"
}

@test "login: the caps are in the expected cgroup, and outlast a reload of systemd" {
    background kern run -m 64M --pids-limit 20 --timeout 2m "$SMALL" sleep "$MARK"
    eventually sleepers
    cgroup=$(cut -d: -f3 "/proc/$(sleepers)/cgroup")
    if [ "$EXPECT_PARENT" = none ]; then
        is "$cgroup" "$(cut -d: -f3 /proc/self/cgroup)"
        return
    fi
    # shellcheck disable=SC2053 # a pattern
    [[ ${cgroup%/*} == $EXPECT_PARENT ]] || is "${cgroup%/*}" "$EXPECT_PARENT"
    if [[ $cgroup == */user@* ]]; then systemctl --user daemon-reload; else sudo systemctl daemon-reload; fi
    is "$(cat "/sys/fs/cgroup$cgroup"/{memory.max,memory.swap.max,memory.oom.group,pids.max} | xargs)" "67108864 0 1 22"
}

@test "login: a writable root, a volume and a terminal work" {
    mkdir work
    cp -r /srv/small own
    box --writable --tty -v "$PWD/work:/w" rootfs:own sh -c 'rm /etc/passwd && echo new >/bin/f && cp /bin/f /w && tty'
    ended null 0
    is "$(<work/f) $output" $'new /dev/pts/0\r'
    [ -e own/etc/passwd ]
}

@test "login: SIGKILL to kern ends the box, and leaves no cgroup" {
    background kern run --timeout 2m "$SMALL" sleep "$MARK"
    kern=$!
    eventually sleepers
    cgroup=$(cut -d: -f3 "/proc/$(sleepers)/cgroup")
    kill -KILL "$kern"
    eventually all_gone
    [ "$EXPECT_PARENT" = none ] || eventually test ! -e "/sys/fs/cgroup$cgroup"
}
