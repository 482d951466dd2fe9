#!/usr/bin/env bats
# kern doctor, and the errors of a host on which no box can start. What needs a sysctl or systemd is in guest/.
# shellcheck disable=SC2016,SC2154 # for another shell; "run" sets stderr
load support/helpers

# doctor [WRAPPER...]: sets $status, and leaves the report where "field" reads it.
doctor() {
    status=0
    "$@" kern doctor --json >"$VERDICT" || status=$?
}

# after SCRIPT COMMAND...: in user and mount namespaces of its own, where SCRIPT changes nothing of the host's.
after() {
    KERN_CGROUP=none unshare -Urm sh -ec "$1"'; exec "$@"' sh "${@:2}"
}

# stops_at CHECK PART WRAPPER...: both kern run and doctor fail, and say the same.
stops_at() {
    refuses 1 "$2" "${@:3}" kern run host true
    has "$stderr" startup_failed
    doctor "${@:3}"
    is "$status $(field '"\(.can_start) \(.checks.'"$1"'.status) \(.checks.memory.status)"')" "1 false failed untried"
    has "$stderr" "$(field ".checks.$1"' | "\(.detail); \(.remedy)"')"
}

@test "doctor reports every check, and the mechanisms that a real run gets" {
    box --cpus 1 -v "$PWD:/w" host true
    limits=$(field '.limits | tojson')
    doctor
    is "$status $(wc -l <"$VERDICT") $(field '"\(.version) \(.can_start)"')" "0 1 1 true"
    is "$(field '.checks | keys_unsorted | join(" ")')" \
        "kernel namespaces landlock start memory pids cpu disk seccomp overlay store libraries forking"
    is "$(field '.checks | map_values(.mechanism // empty) | tojson')" "$limits"
    is "$(field '.checks[] | select(.status != "ok" and .status != "weak")')" ""
}

@test "doctor says why calls are not forked" {
    pull_images
    forking() { kern doctor --json --image "$1" | jq -r '.checks.forking | "\(.status): \(.detail)"'; }
    has "$(forking "$PYTHON")" "ok: "
    has "$(forking "$SMALL")" "untried: no Python call ran on $SMALL: cannot run python3"
    root=$(kern pull -q "$PYTHON" | kern unpack)/rootfs
    cp -a "$root" plain
    has "$(forking rootfs:plain)" "weak: each Python call on rootfs:plain starts its own interpreter: a root that is"
}

@test "doctor prints a line for each check, with the remedy beneath" {
    KERN_CGROUP=none run -0 --separate-stderr kern doctor
    has "$output" $'\nok      seccomp '
    has "$(grep -A1 '^weak    memory      watchdog: ' <<<"$output")" "-> unset KERN_CGROUP"
    is "$stderr" ""
}

@test "doctor leaves no file, and does not make the store" {
    mkdir -p place/tmp
    HOME=$PWD/place TMPDIR=$PWD/place/tmp KERN_HOME=$PWD/place/store doctor
    is "$(field .checks.store.status) $(find place -mindepth 1)" "ok place/tmp"
}

@test "doctor needs no program of the host's" {
    doctor after 'mount -t tmpfs none /usr/bin'
    is "$status $(field '.checks | [.memory.status, .seccomp.status] | join(" ")')" "0 weak ok"
}

@test "a store that cannot be used is reported, and doctor still exits 0" {
    mkdir newer disk
    echo 2 >newer/version
    KERN_HOME=$PWD/newer doctor
    is "$status $(field .checks.store.status)" "0 failed"
    has "$(field .checks.store.remedy)" "upgrade kern"
    for case in ro=failed noexec=failed size=1M=weak; do
        KERN_HOME=$PWD/disk/store doctor after "mount -t tmpfs -o ${case%=*} none disk"
        is "$status $(field .checks.store.status)" "0 ${case##*=}"
        has "$(field .checks.store.remedy)" KERN_HOME
    done
}

@test "with no place for a scratch directory, the checks that need one are untried" {
    TMPDIR=$PWD/absent doctor
    is "$status $(field '.checks | [.disk.status, .overlay.status, .seccomp.status] | join(" ")')" "0 untried untried ok"
    has "$(field .checks.disk.remedy)" TMPDIR
}

@test "an old kernel is named, with the oldest that will do" {
    stops_at kernel "kern needs 5.14 or later" setarch --uname-2.6
}

@test "user namespaces that are off are named, with the sysctl" {
    stops_at namespaces "sudo sysctl -w user.max_user_namespaces=" after 'echo 0 >/proc/sys/user/max_user_namespaces'
}

@test "a container that masks /proc is named" {
    # Any unmasked one, such as a chroot's, would satisfy the kernel.
    stops_at namespaces "inside an unprivileged container" \
        after 'for proc in $(findmnt -rn -t proc -o TARGET); do mount --bind /dev/null "$proc/uptime" 2>/dev/null || true; done'
}

@test "a sandbox that filters syscalls is named" {
    stops_at namespaces "or another sandbox" kern seccomp env
}

@test "a KERN_CGROUP that stops every run fails doctor" {
    stops_at start "KERN_CGROUP=$PWD" env KERN_CGROUP="$PWD"
}

@test "doctor refuses operands, and runs no trial outside a box" {
    refuses 2 "takes none" kern doctor now
    refuses 2 "only in a box" kern doctor --trial memory
}
