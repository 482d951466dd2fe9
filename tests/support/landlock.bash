# shellcheck shell=bash
# For the suites of the box under Landlock.

# The newest version of Landlock's ABI that this machine has, or -1.
machine_abi() {
    python3 -c 'import ctypes; print(ctypes.CDLL(None).syscall(444, None, 0, 1))'
}

# needs_abi N
needs_abi() {
    [ "$MACHINE_ABI" -ge "$1" ] || skip "this needs version $1 of Landlock's ABI, and the machine has $MACHINE_ABI"
}

# apart COMMAND...: under the same id, in PID and IPC namespaces of its own, so that a signal which a box should not have
# let out reaches nothing of the host's. A shell is the PID 1, and reaps. The directories that the image host covers
# each have a file kern-test.
apart() {
    local as_user=() plain=()
    if [ "$(id -u)" != 0 ]; then
        as_user=(--map-current-user --keep-caps)
        plain=(setpriv --inh-caps=-all --ambient-caps=-all)
    fi
    # shellcheck disable=SC2016 # for that shell
    unshare "${as_user[@]}" --ipc --pid --kill-child --mount-proc sh -ec '
        for covered in /usr/src /usr/local/etc; do
            mount -t tmpfs none $covered
            touch $covered/kern-test
        done
        "$@"
        exit' sh "${plain[@]}" "$@" 3>&-
}
