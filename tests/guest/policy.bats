#!/usr/bin/env bats
# Hosts that stand in the way, and whether the remedy that kern prints really is one. Run as root in the guest.
# shellcheck disable=SC2016,SC2154 # for another shell; "run" sets stderr
load ../support/helpers
load tester

# Runs what follows "sudo " in a message, as the user would.
follow() {
    as_tester sh -c "sudo ${1#*: sudo }"
}

remedy_for() {
    as_tester kern doctor --json | jq -r ".checks.$1.remedy"
}

@test "with user namespaces off, the error's command turns them on" {
    sysctl -q user.max_user_namespaces=0
    refuses 1 "user namespaces are off" as_tester kern run host true
    follow "$stderr"
    as_tester kern run host true
}

@test "with user namespaces for root alone, doctor fails, and its command lifts that" {
    sysctl -q kernel.unprivileged_userns_clone=0
    refuses 1 "restricted to root" as_tester kern run host true
    kern run host true
    run -1 as_tester kern doctor
    follow "$(remedy_for namespaces)"
    as_tester kern run host true
}

@test "with no user manager, doctor's command gets the user a cgroup" {
    refuses 1 "no systemd user manager" as_tester kern run --require-limits host true
    follow "$(remedy_for memory)"
    eventually as_tester kern run --require-limits host true
}

@test "when the user manager does not answer, the watchdog holds the caps" {
    loginctl enable-linger tester
    eventually as_tester kern run --require-limits host true
    manager=$(systemctl show --value -p MainPID user@1000.service)
    kill -STOP "$manager"
    run as_tester kern run -m 16M --verdict /dev/fd/1 "$SMALL" dd if=/dev/zero of=/dev/null bs=60M count=1
    kill -CONT "$manager"
    has "$output" '"type":"oom"'
    has "$output" '"memory":"watchdog"'
}

@test "with no cpu controller for users, only that cap falls to the watchdog, and doctor's command delegates it" {
    mkdir -p /etc/systemd/system/user@.service.d
    printf '[Service]\nDelegate=\nDelegate=memory pids\n' >/etc/systemd/system/user@.service.d/00-old.conf
    restart_manager
    is "$(limits_for_tester)" "cgroup2 cgroup2 watchdog"
    follow "$(remedy_for cpu)"
    restart_manager
    is "$(limits_for_tester)" "cgroup2 cgroup2 cgroup2"
}

restart_manager() {
    loginctl enable-linger tester
    systemctl daemon-reload
    systemctl restart user@1000.service
}

limits_for_tester() {
    as_tester kern run --cpus 1 --verdict-fd 1 host true | jq -r '.limits | "\(.memory) \(.pids) \(.cpu)"'
}

@test "with no systemd, doctor's command delegates a cgroup; from outside it, KERN_CGROUP is refused" {
    export -f as_tester
    run -0 unshare -m bash -ec 'mount -t tmpfs none /run/systemd
        remedy=$(as_tester kern doctor --json | jq -r .checks.memory.remedy)
        as_tester sh -c "sudo ${remedy#*: sudo } && kern run --cpus 1 --verdict-fd 1 host true"'
    has "$output" '"memory":"cgroup2","pids":"cgroup2","cpu":"cgroup2"'
    KERN_CGROUP=/sys/fs/cgroup/user-1000 refuses 1 "outside the delegated tree" as_tester kern run host true
    rmdir /sys/fs/cgroup/user-1000{/shell,}
}

@test "a KERN_CGROUP that holds a process is refused" {
    KERN_CGROUP=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup) refuses 1 "holds no process" kern run host true
}

@test "a run inside kern-cgroup stays under its caps" {
    run kern verdict --verdict "$VERDICT" kern-cgroup -m 24M \
        kern run -m 200M "$SMALL" dd if=/dev/zero of=/dev/null bs=60M count=1
    ended oom 137
}

@test "a cgroup whose supervisor and keeper were killed is removed by the next run" {
    systemd-run --quiet --unit doomed /opt/bin/kern run --timeout 2m "$SMALL" sleep "$MARK"
    eventually sleepers
    cgroup=/sys/fs/cgroup$(cut -d: -f3 "/proc/$(sleepers)/cgroup")
    echo 1 >/sys/fs/cgroup/system.slice/doomed.service/cgroup.kill
    eventually all_gone
    [ -d "$cgroup" ]
    kern run host true
    [ ! -e "$cgroup" ]
}

@test "with no overlayfs, boxes start, and doctor's command loads it" {
    if [ -d /sys/module/overlay ]; then eventually rmmod overlay; fi
    sysctl -q kernel.modprobe=/bin/false
    run -0 as_tester kern doctor
    has "$output" "failed  overlay"
    follow "$(remedy_for overlay)"
    as_tester kern run --writable "$SMALL" touch /new
}
