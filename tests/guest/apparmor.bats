#!/usr/bin/env bats
# Ubuntu's restriction is a patch to its kernel: a process that makes a user namespace with no profile is put under one
# that denies it every capability. Here that profile is real, and aa-exec and a file stand in for the patch and its sysctl.
# shellcheck disable=SC2016,SC2154 # for another shell; "run" sets stderr
load ../support/helpers
load tester

setup_file() {
    # With the "px" rule, a program that has a profile of its own gets that one.
    apparmor_parser -r <<<'abi <abi/4.0>,
        profile restricted flags=(attach_disconnected) {
            /** rwlkm, / r, /** pix, network, unix, signal, ptrace, mount, umount, pivot_root, userns,
            deny capability,
        }'
}

restricted() {
    export -f as_tester
    unshare -m bash -ec 'mount -t tmpfs none /tmp/settings; echo 1 >/tmp/settings/apparmor_restrict_unprivileged_userns
        mount --bind /tmp/settings /proc/sys/kernel
        as_tester aa-exec -p restricted -- env "$@"' bash "$@"
}

@test "the start-up error and doctor print one command, after which the installed kern starts boxes" {
    mkdir -p /tmp/settings
    refuses 1 "AppArmor" restricted kern run host true
    command="sudo ${stderr#*: sudo }"
    run -1 restricted kern doctor
    has "$output" "$command"

    as_tester sh -c "$command"
    is "$(stat -c '%U %a' /usr/local/bin/kern)" "root 755"
    run -0 restricted /usr/local/bin/kern run host cat /proc/self/attr/current
    is "$output" "kern (unconfined)"
    refuses 1 "AppArmor" restricted kern run host true
    as_tester sh -c "$command"
}
