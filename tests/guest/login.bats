#!/usr/bin/env bats
# What one kind of login gets. EXPECT_PARENT is a pattern for the cgroup above a box's, or "none".
# shellcheck disable=SC2016 # for the box's shell
load ../support/helpers

# Of the tasks that pids.max allows, one is the box's PID 1.
holds_the_caps() {
    # shellcheck disable=SC2053 # a pattern
    [[ ${1%/*} == $EXPECT_PARENT ]] || is "${1%/*}" "$EXPECT_PARENT"
    is "$(cat "/sys/fs/cgroup$1"/{memory.max,memory.swap.max,memory.oom.group,pids.max} | xargs)" "67108864 0 1 21"
}

sleeper_count_is() {
    [ "$(sleepers | wc -l)" = "$1" ]
}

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
    if [[ $cgroup == */user@* ]]; then systemctl --user daemon-reload; else sudo systemctl daemon-reload; fi
    holds_the_caps "$cgroup"
}

# A sandbox's boxes are made in its supervisor's user namespace, from which the cgroups must still be in reach.
@test "login: each box of a sandbox has its own caps, and SIGKILL to their supervisor leaves no cgroup" {
    mkfifo requests
    kern cell -m 64M --pids-limit 20 --concurrency 2 --timeout 2m "$SMALL" <requests >events 3>&- &
    cell=$!
    STARTED+=("$cell")
    exec {requests}>requests
    for count in 1 2; do
        echo "{\"argv\":[\"sleep\",\"$MARK\"]}" >&"$requests"
        eventually sleeper_count_is "$count"
    done
    mapfile -t cgroups < <(for pid in $(sleepers); do cut -d: -f3 "/proc/$pid/cgroup"; done | sort -u)
    if [ "$EXPECT_PARENT" = none ]; then cgroups=(); else is "${#cgroups[@]}" 2; fi
    for cgroup in "${cgroups[@]}"; do holds_the_caps "$cgroup"; done

    kill -KILL "$(pgrep -P "$cell" -f ^kern-supervisor)"
    eventually all_gone
    for cgroup in "${cgroups[@]}"; do eventually test ! -e "/sys/fs/cgroup$cgroup"; done
    echo '{"argv":["true"]}' >&"$requests"
    exec {requests}>&-
    wait "$cell"
    is "$(jq -r .fault.type events | xargs)" "killed killed null"
    is "$(tail -n 1 events | jq -r .limits.memory)" "${EXPECT_LIMITS%% *}"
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
