#!/usr/bin/env bats
# Ubuntu's restriction is a patch to its kernel: a process that makes a user namespace with no profile is put under one
# that denies it every capability. Here that profile is real, and entered by hand; a file stands in for the sysctl.
# shellcheck disable=SC2016,SC2154 # for another shell; "run" sets stderr
load ../support/helpers
load ../support/cells
load tester

# The label of whatever the installed kern starts, and a program that tries to make a user namespace.
STARTED_LABEL='kern//&kern-started (enforce)'
UNSHARE=(/opt/bin/probe unshare 0x10000000)

setup_file() {
    [ "$UID" = 0 ] || return 0
    # The last test reads every denial in the kernel's log.
    sysctl -qw kernel.printk_ratelimit=0
    # With the "px" rule, a program that has a profile of its own gets that one.
    apparmor_parser -r <<<'abi <abi/4.0>,
        profile restricted flags=(attach_disconnected) {
            /** rwlkm, / r, /** pix, network, unix, signal, ptrace, mount, umount, pivot_root, userns,
            deny capability,
        }'
}

restricted() {
    as_tester sh -c 'echo exec restricted >/proc/self/attr/apparmor/exec && exec env "$@"' sh "$@"
}

# A mount inside /proc would look like a container's, so the whole of it is replaced.
with_sysctl() {
    export -f as_tester restricted
    unshare -m bash -ec 'mount --rbind /proc /mnt; mount -t tmpfs none /proc; ln -s /mnt/self /proc
        mkdir -p /proc/sys/kernel; echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns; "$@"' bash "$@"
}

# is_refused COMMAND...: the program at its end gets no user namespace.
is_refused() {
    run "$@" "${UNSHARE[@]}"
    is "$output" "Permission denied"
}

# spy NAME [PROGRAM]: writes ./NAME, which leaves in ./NAME.got whether it got a user namespace, and becomes PROGRAM.
spy() {
    printf '#!/bin/sh\n%s >%s\nexec %s "$@"\n' "${UNSHARE[*]}" "$PWD/$1.got" "${2:-true}" >"$1"
    chmod +x "$1"
}

@test "restricted: with no profile, the start-up error names Landlock, which runs a command and forks a call" {
    refuses 1 "--isolation landlock" with_sysctl restricted kern run host true
    run -0 restricted kern run --isolation landlock host cat /proc/self/attr/current
    is "$output" "restricted (enforce)"
    kern() { restricted kern "$@"; }
    code 'print(1)' | forked_cells --isolation landlock --timeout 2m host
    is "$(stream stdout) $(verdicts .started)" "1 forked"
}

@test "restricted: the start-up error and doctor print one command, after which the installed kern starts boxes" {
    refuses 1 "AppArmor" with_sysctl restricted kern run host true
    command="sudo ${stderr#*: sudo }"
    run -1 with_sysctl restricted kern doctor
    has "$output" "$command"

    # It also replaces the profile of an earlier release.
    apparmor_parser -r <<<'abi <abi/4.0>, profile kern /usr/local/bin/kern flags=(unconfined) { userns, }'
    as_tester sh -c "$command"
    is "$(stat -c '%U %a' /usr/local/bin/kern)" "root 755"
    run -0 restricted /usr/local/bin/kern run host cat /proc/self/attr/current
    is "$output" "$STARTED_LABEL"
    refuses 1 startup_failed restricted kern run host true

    # The copy inside a package becomes the installed one.
    run with_sysctl restricted KERN_PREFER_INSTALLED=1 kern run --print-chain host true
    has "$output" "/usr/local/bin/kern verdict"
    run with_sysctl restricted kern run --print-chain host true
    lacks "$output" /usr/local/bin/kern
}

@test "installed: the program of kern exec gets no user namespace, under no_new_privs" {
    is "$("${UNSHARE[@]}")" ok
    is_refused kern exec --no-box
}

@test "installed: the program of any other stage gets no user namespace, nor does its child" {
    is_refused kern verdict
    is_refused kern cgroup --memory 64M
    is_refused kern verdict env
    is_refused kern verdict env kern verdict
    is_refused setpriv --no-new-privs kern verdict
}

@test "installed: a program cannot ask for another profile, and a copy of kern does not get kern's" {
    for profile in kern unconfined; do
        run -1 kern verdict aa-exec -p "$profile" true
    done
    cp /usr/local/bin/kern .
    refuses 1 startup_failed kern verdict ./kern run host true
}

@test "installed: busctl gets no user namespace, and still gets the box its scope" {
    spy busctl /usr/bin/busctl
    PATH=$PWD:$PATH box host true
    is "$(<busctl.got) $(field .limits.memory)" "Permission denied cgroup2"
}

# The guest has no git.
@test "installed: git and the pager get no user namespace, and a draft is made and applied" {
    # The guest's disk stamps files in whole seconds. A draft there would take the new file for a conflict.
    fresh_store
    mkdir p
    echo old >p/file
    kern run -v p:/w:draft host sh -c 'echo new >/w/file'
    spy git
    spy pager cat
    sudo cp git /usr/local/bin
    PAGER=$PWD/pager script -qec 'kern draft diff p' /dev/null
    sudo rm /usr/local/bin/git
    is "$(cat git.got pager.got)" $'Permission denied\nPermission denied'
    kern draft apply p
    is "$(<p/file)" new
}

@test "installed: a chain works with other programs between its stages, also under no_new_privs" {
    chain=(kern verdict --verdict "$VERDICT" nice kern cgroup --memory 64M env /usr/local/bin/kern ns --image host
        kern-seccomp kern-exec cat /proc/self/attr/current)
    is "$("${chain[@]}") $(field .limits.memory)" "$STARTED_LABEL cgroup2"
    is "$(setpriv --no-new-privs "${chain[@]}")" "$STARTED_LABEL"
}

@test "installed: root runs a box, and a program on the host keeps root's capabilities" {
    is "$(sudo /usr/local/bin/kern run --writable rootfs:/srv/small cat /proc/self/attr/current)" "$STARTED_LABEL"
    sudo /usr/local/bin/kern verdict unshare -m mount -t tmpfs none /mnt
}

@test "installed: Python calls are forked, in fresh boxes, in one that lasts, and under Landlock" {
    for kind in --isolation=namespaces --persist --isolation=landlock; do
        code 'print(open("/proc/self/attr/current").read(), end="")' | forked_cells --timeout 2m "$kind" host
        is "$(stream stdout) $(verdicts .started)" "$STARTED_LABEL forked"
    done
}

@test "installed: a command runs under Landlock" {
    is "$(kern run --isolation landlock host cat /proc/self/attr/current)" "$STARTED_LABEL"
}

@test "installed: a named sandbox is entered, listed and stopped" {
    kern start profiled --persist-ttl 2m host 3>&-
    kern enter profiled sh -c 'echo kept >/tmp/file'
    is "$(kern enter profiled cat /tmp/file)" kept
    has "$(kern ps)" profiled
    kern stop profiled
}

@test "installed: the watchdog reads and ends a box, and a forbidden syscall is seen" {
    KERN_CGROUP=none box --memory 32M --timeout 2m host sh -c 'sleep 100 | tail /dev/zero'
    ended oom 137
    box -v /opt/bin/probe:/probe:ro host /probe mount
    ended escape_blocked 159
}

@test "installed: programs in a box keep nameless files, links, locks, sockets, queues, signals and ptrace" {
    cat >checks.py <<'PYTHON'
import ctypes, fcntl, mmap, os, shutil, signal, socket, subprocess

os.chdir("/tmp")
os.listdir("/")
libc = ctypes.CDLL(None)
memory, deleted = os.memfd_create("program"), os.open("deleted", os.O_RDWR | os.O_CREAT, 0o700)
os.unlink("deleted")
for fd in memory, deleted, os.open(".", os.O_TMPFILE | os.O_RDWR, 0o700):
    shutil.copyfile("/bin/true", f"/proc/self/fd/{fd}")
    fcntl.flock(fd, fcntl.LOCK_EX)
    mmap.mmap(fd, 0, prot=mmap.PROT_READ | mmap.PROT_EXEC).close()
    program = os.open(f"/proc/self/fd/{fd}", os.O_RDONLY)
    os.close(fd)
    subprocess.run([f"/proc/self/fd/{program}"], pass_fds=[program], check=True)
os.mkfifo("fifo")
os.link("fifo", "link")
os.openpty()
for address in "socket", "\0abstract":
    server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    server.bind(address)
    server.listen()
    client.connect(address)
    socket.send_fds(client, [b"x"], [program])
    assert socket.recv_fds(server.accept()[0], 1, 1)[1]
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname())
assert libc.mq_open(b"/queue", os.O_RDWR | os.O_CREAT, 0o600, None) >= 0 and libc.msgget(0, 0o600) >= 0
child = subprocess.Popen(["sleep", "100"])
open(f"/proc/{child.pid}/environ").read()
child.terminate()
assert child.wait() == -signal.SIGTERM
subprocess.run(["strace", "-o", "/dev/null", "env", "true"], check=True)
print("kept")
PYTHON
    # Its stdin is a file of the host, which has no path in the box.
    is "$(kern run -i --timeout 2m host python3 - <checks.py)" kept
}

@test "installed: a file with too long a path for AppArmor counts against the disk cap, and is removed" {
    mkdir tmp
    code 'import os, time
def descend(top):
    os.chdir("/workspace")
    for name in [top] + ["d" * 250] * 20:
        os.mkdir(name)
        os.chdir(name)
    return os.open(".", os.O_RDONLY)
bottom, _ = descend("a"), descend("b")
file = open("large", "wb", 0)
os.rename("/workspace/b", "b", dst_dir_fd=bottom)
file.write(bytes(30 << 20))
time.sleep(5)' | TMPDIR=$PWD/tmp cells --timeout 2m --disk 10M host
    is "$(verdicts .fault.type) [$(find tmp -mindepth 2 -maxdepth 2)]" "disk_full []"
}

@test "installed: the profiles have denied nothing but user namespaces, changes of profile and long paths" {
    sudo dmesg | grep 'apparmor="DENIED".* profile="kern' | grep -v 'name too long' >denials
    is "$(grep -vE 'operation="(userns_create|change_(profile|onexec))"' denials)" ""
}
