#!/usr/bin/env bats
# stdin, stdout, terminals and signals: kern behaves as any Unix program.
# shellcheck disable=SC2016 # for the box's shell
load support/helpers

setup_file() {
    pull_images
}

# at_terminal KEYS-AFTER-READY COMMAND...: runs on a pty of 31x97, types once "ready" shows, and prints what it
# showed, how it ended, and whether the terminal's mode is as before.
at_terminal() {
    python3 "$SUPPORT/terminal.py" "$@" | tr -d '\r'
}

@test "stdin passes through from a pipe, a file, a here-string and a socket" {
    is "$(echo piped | kern run "$SMALL" cat /dev/stdin)" piped
    echo filed >file
    is "$(kern run "$SMALL" cat /dev/stdin <file)" filed
    is "$(kern run "$SMALL" cat <<<here)" here
    is "$(python3 -c '
import socket, subprocess, sys
ours, theirs = socket.socketpair()
ours.sendall(b"socket\n")
ours.shutdown(socket.SHUT_WR)
subprocess.run(["kern", "run", sys.argv[1], "sh", "-c", "cat /dev/stdin >/dev/stdout"], stdin=theirs, stdout=theirs)
print(ours.recv(99).decode())' "$SMALL")" socket
}

@test "a file on stdin stays a file and shares its offset, but cannot be written" {
    printf 'one\ntwo\n' >file
    is "$({ kern run "$SMALL" sh -c 'read -r line; stat -Lc %s /dev/stdin' && cat; } <file | xargs)" "8 two"
    box "$SMALL" sh -c 'echo ruined >/dev/stdin; chmod 0 /proc/self/fd/0' <file
    is "$(xargs <file)" "one two"
}

@test "a file on stdout is only appended to, in order with stderr" {
    echo earlier >log
    kern run "$SMALL" sh -c 'echo a >/dev/stdout; echo b >&2; echo c; test -f /dev/stdout || echo d >/dev/stderr' >>log 2>&1
    is "$(xargs <log)" "earlier a b c d"
}

@test "large output arrives whole" {
    kern run "$SMALL" head -c 30000000 /dev/zero >big
    is "$(stat -c %s big)" 30000000
}

@test "output that cannot be written is not reported as success" {
    status=0
    kern run --verdict "$VERDICT" "$SMALL" echo lost >/dev/full || status=$?
    ended killed 141
    has "$(field .fault.message)" "No space left"
}

@test "a directory on stdin is refused" {
    box "$SMALL" true </
    ended startup_failed 1
}

@test "a reader that leaves ends the run, as SIGPIPE does" {
    is "$(kern run --verdict "$VERDICT" "$SMALL" yes 2>&1 | head -1)" y
    is "$(field '[.fault, .exit_code] | tojson')" "[null,141]"
    kern run -t --timeout 50 --verdict "$VERDICT" "$SMALL" yes </dev/null | head -1
    lacks "$(field .fault.type)" timeout
}

@test "closed streams are as /dev/null" {
    is "$(sh -c 'kern run "$0" sh -c "cat; echo end" <&-' "$SMALL")" end
    sh -c 'kern run --verdict "$1" "$0" echo unheard >&- 2>&-' "$SMALL" "$VERDICT"
    is "$(field .exit_code)" 0
}

@test "signals that the caller ignores or blocks, SIGCHLD among them, change nothing" {
    run python3 -c '
import os, signal, sys
for number in signal.SIGCHLD, signal.SIGINT, signal.SIGPIPE: signal.signal(number, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
os.execvp("kern", ["kern", "run", sys.argv[1], "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status", "/absent"])' "$SMALL"
    is "$status $(grep -c 0000000000000000 <<<"$output")" "2 2"
}

@test "the umask is the caller's" {
    is "$(umask 027 && kern run "$SMALL" sh -c 'umask; stat -c %a /etc/hosts /tmp' | xargs)" "0027 644 1777"
}

@test "a child left holding stdout does not hold up the call, and is gone" {
    is "$(kern run "$SMALL" sh -c "sleep $MARK & echo done")" "done"
    all_gone
}

@test "SIGUSR1 is passed on, and ends nothing" {
    background kern run --verdict "$VERDICT" "$SMALL" sh -c 'trap "exit 7" USR1; sleep $0 & wait' "$MARK"
    kern=$!
    eventually sleepers
    kill -USR1 "$kern"
    wait "$kern" || status=$?
    ended null 7
}

@test "Ctrl-C reaches the program, and kern dies of it as a shell expects" {
    # Python sits out a whole sleep if the signal comes just before it starts.
    shown=$(at_terminal $'\x03' kern run --verdict "$VERDICT" "$PYTHON" python3 -c 'import time; print("ready"); [time.sleep(0.05) for _ in range(400)]')
    has "$shown" KeyboardInterrupt
    has "$shown" "[signal 2]"
    is "$(field '"\(.fault.type) \(.exit_code)"')" "killed 130"
}

@test "Ctrl-Z stops the box with kern, and it goes on afterwards" {
    background kern run "$SMALL" sleep "$MARK"
    kern=$!
    eventually sleepers
    kill -TSTP "$kern"
    eventually grep -q '^State:.T' "/proc/$(sleepers)/status"
    eventually grep -q '^State:.T' "/proc/$kern/status"
    kill -CONT "$kern"
    eventually grep -q '^State:.S' "/proc/$(sleepers)/status"
}

@test "without --tty the caller's terminal is not the box's to control" {
    has "$(at_terminal '' kern run "$SMALL" sh -c 'test -t 0 && echo inherited; echo >/dev/tty')" $'inherited\nsh: can\'t create /dev/tty'
}

@test "--tty makes a new terminal of the same size, with job control, and restores the caller's" {
    shown=$(at_terminal $'true & wait; exit 4\n' kern run -it -e 'PS1=ready ' "$PYTHON" bash --norc)
    has "$shown" "[exit 4]"
    has "$shown" "[mode restored]"
    shown=$(at_terminal $'tty; stty size; exit\n' kern run -it -e 'PS1=ready ' "$PYTHON" bash --norc)
    has "$shown" $'/dev/pts/0\n31 97'
    lacks "$shown" "no job control"
}

@test "--tty works with no terminal outside" {
    is "$(printf abc | kern run -t "$SMALL" sh -c 'test -t 1 && wc -c' | tr -d '\r')" abc3
}
