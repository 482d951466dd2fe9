#!/usr/bin/env bats
# What the code in a box can see and do.
# shellcheck disable=SC2016,SC2154 # for the box's shell; set by the helpers
load support/helpers

setup_file() {
    pull_images
}

# probe NAME ARG...: one raw syscall in a box.
probe() {
    box -v "$(type -P probe):/probe:ro" "$SMALL" /probe "$@"
}

@test "every namespace is the box's own" {
    for kind in user mnt pid net ipc uts cgroup; do
        box "$SMALL" readlink "/proc/self/ns/$kind"
        has "$output" "$kind:["
        [ "$output" != "$(readlink "/proc/self/ns/$kind")" ]
    done
    box "$SMALL" sh -c 'cut -d: -f1 /proc/net/dev | tail -n +3 | xargs'
    is "$output" lo
}

@test "only /tmp, /dev/shm and the ptys are writable" {
    for image in "$PYTHON" "$SMALL" host; do
        box "$image" sh -c 'cut -d" " -f2,4 /proc/mounts | grep " rw" | cut -d" " -f1 | sort | xargs; touch /root/x'
        is "$output" "/dev/pts /dev/shm /tmp"
        has "$stderr" "Read-only file system"
    done
}

@test "/tmp is empty, private and sized" {
    box -m 64M "$SMALL" sh -c 'ls -A /tmp /dev/shm | xargs; touch /tmp/$0 && grep -c "^tmpfs /tmp .*size=65536k" /proc/mounts' "$MARK"
    is "$output" $'/dev/shm: /tmp:\n1'
    [ ! -e "/tmp/$MARK" ]
}

@test "no capabilities, no way back to any, and a filter, in the program and in PID 1" {
    for user in 0 1000; do
        box -u $user "$SMALL" sh -c 'grep -hE "^(Cap|NoNewPrivs|Seccomp:)" /proc/self/status /proc/1/status | xargs'
        each="$(printf '%s: 0000000000000000 ' CapInh CapPrm CapEff CapBnd CapAmb)NoNewPrivs: 1 Seccomp: 2"
        is "$output" "$each $each"
    done
}

@test "nothing of the host's environment or fds gets in" {
    SECRET=hunter2 box -e GIVEN=yes "$SMALL" sh -c 'cat /proc/1/environ; env'
    ended null 0
    has "$output" GIVEN=yes
    lacks "$output" hunter2
    lacks "$output" KERN_
    box "$SMALL" ls /proc/self/fd 8</ 9>leak
    is "$(xargs <<<"$output")" "0 1 2 3" # the last is ls's own
}

@test "PID 1 is out of reach, and shows no path of the host" {
    box -v "$PWD:/w" "$SMALL" sh -c 'tr -d "\0" </proc/1/cmdline; echo; ls /proc/1/root/; cat /proc/1/mem /proc/1/exe /proc/1/environ; kill -9 1; kill 1; sleep 0.1; echo alive'
    is "$output" $'kern-init\nalive'
    is "$(grep -c 'Permission denied' <<<"$stderr")" 4
    probe ptrace 16 1
    is "$output" "Operation not permitted"
}

@test "kern's own binary cannot be started in the box" {
    printf '#!/proc/self/exe\n' >script
    chmod +x script
    for program in /proc/self/exe /w/script; do
        box -v "$PWD:/w" "$PYTHON" "$program"
        ended exec_failed 126
    done
}

@test "the host's kernel settings and device nodes cannot be changed, and of sysfs there are only the CPUs" {
    box "$SMALL" sh -c 'true >>/proc/sys/kernel/hostname || echo closed
        chmod 666 /dev/null; chmod 444 /proc/version; cat /proc/keys /proc/timer_list 2>/dev/null | wc -c; grep sysfs /proc/mounts | cut -d, -f1; ls /dev | xargs'
    is "$output" $'closed\n0\nsysfs /sys/devices/system/cpu sysfs ro\nfd full null ptmx pts random shm stderr stdin stdout tty urandom zero'
    is "$(grep -c 'chmod.*Read-only file system' <<<"$stderr")" 2
}

@test "forbidden syscalls end the box, and the message names each" {
    for call in mount umount2 setns pivot_root init_module fsopen open_by_handle_at; do
        probe $call -1
        ended escape_blocked 159
        has "$(field .fault.message)" "the $call syscall"
    done
}

@test "a syscall through a foreign ABI ends the box" {
    [ "$(uname -m)" = x86_64 ] || skip "the probe knows only x86-64's second ABI"
    probe foreign
    ended escape_blocked 159
    has "$(field .fault.message)" "foreign ABI"
}

@test "what programs probe for gets an errno, never a kill" {
    while IFS='|' read -r call answer; do
        # shellcheck disable=SC2086 # the words of the call
        probe $call </dev/null
        ended null 0
        is "$call: $output" "$call: $answer"
    done <<'END'
unknown|Function not implemented
clone3|Function not implemented
io_uring_setup|Function not implemented
openat2|Function not implemented
unshare 0x10000000|Operation not permitted
clone 0x10000011|Operation not permitted
unshare 0x400|ok
keyctl|Operation not permitted
bpf|Operation not permitted
socket 40 1|Address family not supported by protocol
socket 2 1|ok
ioctl 0 0x5412 x|Operation not permitted
ioctl 0 0x100005412 x|Operation not permitted
openat -100 /tmp/f 0101 04755|Operation not permitted
openat -100 /tmp/f 0101 0755|ok
mknodat -100 /tmp/f 0102755|Operation not permitted
END
}

@test "no setuid or setgid file can be made in a volume, unless that is allowed by name" {
    mkdir work
    box -v "$PWD/work:/w" "$SMALL" sh -c 'touch /w/f; chmod 755 /w/f; chmod u+s /w/f; chmod g+s /w/f'
    is "$(stat -c %a work/f)" 755
    box --allow-setid -v "$PWD/work:/w" "$SMALL" chmod g+s /w/f
    is "$(stat -c %a work/f)" 2755
}

@test "kill 0 stays in the box" {
    run setsid --wait sh -c 'kern run "$0" sh -c "kill 0"; echo "alive after $?"' "$SMALL"
    is "$output" "alive after 143"
}

@test "the program is not PID 1, and orphans are reaped" {
    # The orphan outlives its parent, which could otherwise reap it.
    box --timeout 1m "$SMALL" sh -ec 'test $$ != 1; mkfifo /tmp/go; (cat /tmp/go & echo $! >/tmp/pid); echo >/tmp/go
        while test -e /proc/$(cat /tmp/pid); do sleep 0.05; done'
    ended null 0
}

@test "pools, ptys, servers on localhost, accounts and the host name work" {
    for image in "$PYTHON" host; do
        box -u 4242 "$image" python3 -c '
import multiprocessing, os, pty, pwd, socket
with multiprocessing.Pool(2) as pool: print(pool.map(abs, [-1, -2]))
print(os.ttyname(pty.openpty()[1]))
server = socket.create_server(("localhost", 80))
socket.create_connection(("localhost", 80)).close()
print(pwd.getpwuid(os.getuid()).pw_uid, socket.gethostbyname(socket.gethostname()))'
        is "$output [$stderr]" $'[1, 2]\n/dev/pts/0\n4242 127.0.1.1 []'
    done
    box "$PYTHON" bash -c 'cat <(echo substituted)'
    is "$output" substituted
}

@test "the image's layers are applied in order" {
    box "$PYTHON" sh -c 'cat /etc/kern-layer; test -e /etc/issue || echo whited out'
    is "$output" $'second\nwhited out'
}

@test "the image's Env, WorkingDir, Entrypoint, Cmd and User apply, and flags override them" {
    box -q "$SMALL:app"
    is "$output" "app /srv green default"
    box -u root -w /made/up -e COLOUR=red "$SMALL:app" given --flag
    is "$output" "root /made/up red given --flag"
    box --entrypoint id "$SMALL:app" -g
    is "$output" 4321
}

@test "--user takes names and numbers" {
    for pair in app=1234:4321 app:0=1234:0 77:staff=77:4321 77=77:0; do
        box -u "${pair%=*}" "$SMALL" sh -c 'echo $(id -u):$(id -g)'
        is "$output" "${pair#*=}"
    done
    box -u ghost "$SMALL" true
    ended startup_failed 1
    has "$stderr" "no user named 'ghost'"
}

@test "variables come from flags, from the caller by name, and from a file as people save it" {
    printf '\xef\xbb\xbfA=file\r\n\r\n# comment\r\n  B=two words \r\nC\r\nD=a=b' >vars
    C=passed E=named box -e A=flag --env-file vars -e E -e UNSET "$SMALL" sh -c 'echo "$A|$B|$C|$D|$E|${UNSET-none}"'
    is "$output" "flag|two words |passed|a=b|named|none"
    box --env-file <(echo A=piped) "$SMALL" sh -c 'echo $A'
    is "$output" piped
}

@test "--writable is thrown away" {
    box --writable "$PYTHON" sh -c 'rm /etc/kern-layer && rm -r /usr/share/doc && mkdir /usr/share/doc && echo new >/root/f && cat /root/f'
    is "$output" new
    box "$PYTHON" sh -c 'cat /etc/kern-layer; ls /root/f'
    is "$output $status" "second 2"
}

@test "--tmpfs mounts one of the given size" {
    box --tmpfs /scratch:size=1M --tmpfs /root "$SMALL" sh -c 'touch /root/f && dd if=/dev/zero of=/scratch/f bs=1M count=3'
    ended null 1
    has "$stderr" "'/scratch/f': No space left"
}

@test "--network host shares the host's resolver and names" {
    box --network host --hostname mine "$SMALL" sh -c 'hostname; readlink /proc/self/ns/net; cat /etc/resolv.conf'
    is "$output" "$(printf 'mine\n' && readlink /proc/self/ns/net && cat /etc/resolv.conf)"
}

@test "host has the programs, and no home, /var or local settings" {
    box host sh -c 'ls -A /root /usr/local/etc /usr/src 2>/dev/null | grep -v : | xargs; ls -d /home /var /etc/shadow /etc/ssh /etc/ssl/private; cat /usr/etc/npmrc; cut -d: -f1 /etc/passwd | xargs; ls /etc/ssl/certs/ca-certificates.crt'
    is "$output" $'\nroot nobody\n/etc/ssl/certs/ca-certificates.crt'
}

@test "a root's own symlinks cannot redirect the box's mounts or files" {
    mkdir -p root/bin outside
    cp "$(type -P busybox)" root/bin/sh
    for name in proc dev etc tmp work; do ln -s "$PWD/outside/$name" root/$name; done
    box -w /work/below "rootfs:root" sh -c 'echo >/dev/null; echo >/tmp/f; read -r name </etc/hostname; echo $name; test -d /proc/self'
    is "$status $output [$(ls outside)]" "0 kern []"
    rm root/proc
    ln -s /proc/sys root/trap
    box --tmpfs /trap rootfs:root sh -c true
    ended startup_failed 1
    has "$stderr" /trap
}

@test "a root with a mount below it is read-only all the way down" {
    mkdir -p root/{bin,proc,dev,tmp,below}
    cp "$(type -P busybox)" root/bin/sh
    run unshare -Urm sh -c 'mount -t tmpfs none root/below && kern run rootfs:root sh -c "echo >/below/f"'
    has "$output" "can't create /below/f: Read-only file system"
}

@test "a box starts where a seccomp listener exists already, and says so" {
    run kern-verdict kern-seccomp kern-verdict --verdict "$VERDICT" kern-seccomp probe mount
    has "$(field '.notes[]')" "no seccomp listener"
    is "$output" "Operation not permitted"
}

@test "an --env-file value keeps its quotes with a warning, and one of two lines is refused" {
    printf 'A="one"\nB=it'"'"'s\n' >quoted
    box --env-file quoted host printenv A B
    is "$output" $'"one"\nit\'s'
    has "$stderr" "warning: quoted: the quotes are part of the value of A"
    lacks "$stderr" "of B"
    printf 'A="one\ntwo"\n' >long
    refuses 2 "line 1: the quote in the value of A is not closed" kern run --env-file long "$SMALL" true
}

@test "a program that is a dangling symlink has its target named" {
    mkdir -p .venv/bin
    ln -s python3 .venv/bin/python
    ln -s /opt/pyenv/bin/python3 .venv/bin/python3
    for program in .venv/bin/python python; do
        box -v "$PWD/.venv:/work/.venv" -w /work -e PATH=/work/.venv/bin:/bin "$SMALL" "$program"
        ended exec_failed 127
        has "$stderr" "it is a symlink to /opt/pyenv/bin/python3, which is not there"
    done
}

# bats test_tags=once
@test "a box starts however the host's /proc keeps access times" {
    [ "$(id -u)" = 0 ] || skip "only root can mount such a /proc"
    for option in noatime strictatime nodiratime; do
        # shellcheck disable=SC2016 # for that shell
        is "$(unshare --mount sh -c 'mount -o "remount,bind,$0" /proc && exec kern run host echo started' "$option")" started
    done
}
