#!/usr/bin/env bats
# The box under Landlock: what it denies, how its runs end, and what it refuses. container.bats has it in a container.
# shellcheck disable=SC2016,SC2154 # for the box's shell; set by the helpers
load support/helpers
load support/cells
load support/landlock
load support/repos

setup_file() {
    MACHINE_ABI=$(machine_abi)
    export MACHINE_ABI KERN_ISOLATION=landlock PYTHONDONTWRITEBYTECODE=1
    needs_abi 2
}

# at PATH[:OPTIONS]: the option for a volume at its own path.
at() {
    echo "--volume=$PWD/${1%%:*}:$PWD/$1"
}

# table ABI
table() {
    needs_abi "$1"
    KERN_CGROUP=none run apart python3 "$BATS_TEST_DIRNAME/landlock/table.py" "$1"
    is "$status" 0
    has "$output" " rows, 0 faults"
}

# probing COMMAND...: as box, with the probe at $PROBE.
probing() {
    PROBE=$(type -P probe)
    box -v "$PROBE:$PROBE:ro" -e "PROBE=$PROBE" host "$@"
}

@test "the table of checks holds under ABI 2" {
    table 2
}

# bats test_tags=once
@test "the table of checks holds under ABI 3" {
    table 3
}

@test "the table of checks holds under ABI 4" {
    table 4
}

# bats test_tags=once
@test "the table of checks holds under ABI 5" {
    table 5
}

@test "the table of checks holds under ABI 6" {
    table 6
}

@test "the table of checks holds under the machine's own ABI" {
    table "$MACHINE_ABI"
}

@test "an older ABI is refused, and so is none" {
    KERN_LANDLOCK_ABI=1 refuses 1 "has version 1 of Landlock, and kern needs 2" kern run host echo started
    KERN_LANDLOCK_ABI=0 refuses 1 "Landlock cannot be used" kern run host echo started
    KERN_LANDLOCK_ABI=1 run kern cell host <<<"$(code 'print("started")')"
    has "$output" "kern needs 2"
    lacks "$output" '"stdout"'
}

@test "two calls at once meet in no temporary directory, semaphore or segment" {
    # Each makes the same names, and holds them until the other has too.
    both='import _multiprocessing, glob, os, time
from multiprocessing import shared_memory
open(os.environ["TMPDIR"] + "/name", "x")
segment = shared_memory.SharedMemory(NAME, create=True, size=1)
semaphore = _multiprocessing.SemLock(1, 1, 1, "/" + NAME, False)
assert not os.path.exists("/dev/shm/" + NAME) and not os.path.exists("/dev/shm/sem." + NAME)
os.symlink(os.environ["TMPDIR"], f"call-{os.getpid()}")
while len(calls := glob.glob("call-*")) < 2:
    time.sleep(0.01)
for path in set(map(os.readlink, calls)) - {os.environ["TMPDIR"]}:
    for act in open, os.unlink, os.utime:
        try:
            act(path + "/name")
        except PermissionError:
            print("denied")
open(f"done-{os.getpid()}", "x")
while len(glob.glob("done-*")) < 2:
    time.sleep(0.01)
segment.unlink()'
    for start in cold forked; do
        request=$(code "NAME = 'kern-test-$MARK'"$'\n'"$both")
        # shellcheck disable=SC2046 # an option or none
        cells --concurrency 2 $([ $start = forked ] || echo --no-warm) host <<<"$request"$'\n'"$request"
        is "$(verdicts '[.started, .exit_code] | @text' | xargs) $(stream stdout | grep -o denied | wc -l)" "[$start,0] [$start,0] 6"
    done
}

@test "a forked call can reach neither another call nor its template" {
    # Whatever else is in this PID namespace is kern's, or the test's.
    search='import os, time
open(f"call-{os.getpid()}", "x")
while len(os.listdir()) < 2:
    time.sleep(0.01)
others = {int(pid) for pid in os.listdir("/proc") if pid.isdigit()} - {os.getpid()}
for pid in others:
    for act in lambda: os.kill(pid, 0), lambda: open(f"/proc/{pid}/mem"), lambda: open(f"/proc/{pid}/cmdline"):
        try:
            act()
            print("reached", pid)
        except (PermissionError, ProcessLookupError, FileNotFoundError):
            pass
assert len(others) > 4
open(f"done-{os.getpid()}", "x")
while len(os.listdir()) < 4:
    time.sleep(0.01)'
    for abi in 2 "$MACHINE_ABI"; do
        KERN_LANDLOCK_ABI=$abi apart kern cell --concurrency 2 host <<<"$(code "$search" && code "$search")" >events
        is "$(verdicts '[.started, .exit_code] | @text' | xargs) [$(stream stdout)]" "[forked,0] [forked,0] []"
    done
}

@test "a forked call has a workspace and a file that the host has replaced since its template was made" {
    mkdir work
    echo old >file
    start_cell --workspace work "$(at file:ro)" host
    ask "$(code 1)" .started
    for text in first second; do
        mv work "before-$text"
        mkdir work
        echo "$text" | tee new >work/note
        mv new file
        ask "$(code "assert open('note').read() == open('$PWD/file').read() == '$text\\n'")" '"\(.started) \(.exit_code)"'
        is "$ANSWER" "forked 0"
    done
    stop_cell
}

@test "the verdict names the isolation, which the option chooses ahead of the variable" {
    box host true
    is "$(field .isolation)" landlock
    box --isolation namespaces host true
    is "$(field .isolation)" namespaces
    KERN_ISOLATION='' box host true
    is "$(field .isolation)" namespaces
    KERN_ISOLATION=namespaces cells --isolation landlock host <<<"$(code 1 && code true '{"language": "sh"}')"
    is "$(verdicts '"\(.started) \(.isolation)"' | xargs)" "forked landlock cold landlock"
    KERN_ISOLATION=none refuses 2 KERN_ISOLATION kern run host true
    refuses 2 --isolation kern run --isolation none host true
}

@test "an exit code is no fault, and neither is a program's own crash" {
    for code in 0 1 127 137 159; do
        box host sh -c "exit $code"
        ended null "$code"
        is "$stderr $(field '.notes | length')" " 0"
    done
    run -159 apart kern run --verdict "$VERDICT" host sh -c 'kill -SYS $$'
    ended null 159
}

@test "the deadline and the limit on CPU time hold" {
    box --timeout 0.3 host sleep "$MARK"
    ended timeout 137
    box --cpu-timeout 0.3 --timeout 2m host sh -c '(while :; do :; done) & wait'
    ended timeout 137
    has "$(field .fault.message)" CPU
    all_gone
}

@test "a flood of calls for the supervisor does not hold up the deadline" {
    box --timeout 1 host python3 -c 'import os, socket
os.fork(), os.fork()
for _ in range(100000):
    os.chmod(".", 0o700)
    socket.socket(socket.AF_UNIX).bind(name := str(os.getpid()))
    os.unlink(name)'
    ended timeout 137
    is "$(field '.duration_ms < 20000')" true
}

@test "the memory cap holds, with a cgroup and without, also for a daemon" {
    greedy='import os, time
if os.fork(): time.sleep(25); os._exit(0)
os.setsid()
if os.fork(): os._exit(0)
data = bytearray(100 << 20); time.sleep(25)'
    for KERN_CGROUP in "${KERN_CGROUP:-}" none; do
        export KERN_CGROUP
        box --memory 48M host python3 -c "$greedy"
        ended oom 137
        forked_cells --memory 48M host <<<"$(code "$greedy" && code 1)"
        is "$(verdicts '"\(.started) \(.fault.type)"' | xargs)" "forked oom forked null"
    done
}

@test "the PID cap holds, with a cgroup and without" {
    forks='import os, time
try:
    for _ in range(40):
        if not os.fork():
            os.setsid(); time.sleep(25); os._exit(0)
    time.sleep(25)
except BlockingIOError:
    print("refused")'
    # A cgroup refuses the fork, and the watchdog ends the box.
    held='if .limits.pids == "watchdog" then .fault.type == "killed" else .fault == null end and .duration_ms < 25000
        and ([.fault.message, .notes[]] | tostring | contains("10 processes"))'
    for KERN_CGROUP in "${KERN_CGROUP:-}" none; do
        export KERN_CGROUP
        box --pids-limit 10 host python3 -c "$forks"
        is "$(field "$held")" true
        cells --pids-limit 10 host <<<"$(code "$forks")"
        is "$(verdicts .started) $(verdicts "$held")" "forked true"
    done
}

@test "with no cgroup, a process that is over the PID cap never gets to run" {
    mkdir volume
    # It doubles eight times, and each process leaves a byte as its first act.
    bomb='import os, time
log = os.open("born", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
for _ in range(8):
    if not os.fork():
        os.write(log, b".")
time.sleep(25)'
    KERN_CGROUP=none box --pids-limit 20 "$(at volume)" -w "$PWD/volume" host python3 -c "$bomb"
    ended killed 137
    [ "$(wc -c <volume/born)" -lt 20 ]
    KERN_CGROUP=none cells --pids-limit 20 --workspace other host <<<"$(code "$bomb")"
    is "$(verdicts '"\(.started) \(.fault.type)"')" "forked killed"
    [ "$(wc -c <other/born)" -le 20 ]
}

@test "the CPU cap holds" {
    box --cpus 0.2 --timeout 2 host sh -c '(while :; do :; done) & while :; do :; done'
    ended timeout 137
    is "$(field '.limits.cpu != "none" and .cpu_ms < .duration_ms / 2')" true
}

@test "the disk cap counts a volume, TMPDIR and shared memory" {
    mkdir volume
    for file in "$PWD/volume/file" '$TMPDIR/file'; do
        box --disk 4M "$(at volume)" host sh -c "head -c 20M /dev/zero >$file; sleep 25"
        ended disk_full 137
    done
    for file in '"file"' 'os.environ["TMPDIR"] + "/file"' 'ctypes.CDLL(None).shm_open(b"/big", os.O_RDWR | os.O_CREAT, 0o600)'; do
        cells --disk 4M host <<<"$(code "import ctypes, os, time; f = open($file, 'wb', 0); f.write(bytes(20 << 20)); time.sleep(25)")"
        is "$file: $(verdicts '"\(.started) \(.fault.type)"')" "$file: forked disk_full"
    done
}

@test "a forbidden syscall is escape_blocked, from a grandchild and from a forked call too" {
    probing sh -c 'sh -c "$PROBE mount; true"; echo ran on'
    ended escape_blocked 159
    has "$(field .fault.message) [$output]" "the mount syscall, which the sandbox forbids []"
    cells host <<<"$(code 'import ctypes; ctypes.CDLL(None).mount(0, 0, 0, 0, 0)')"
    is "$(verdicts '"\(.started) \(.fault.type)"')" "forked escape_blocked"
    [ "$(uname -m)" = x86_64 ] || return 0
    probing sh -c '$PROBE foreign'
    ended escape_blocked 159
}

@test "the code has no capability, and can make neither a namespace nor a seccomp listener" {
    box host grep -E '^(Cap(Eff|Prm|Amb)|NoNewPrivs)' /proc/self/status
    is "$(cut -f2 <<<"$output" | tr -s 0 | xargs)" "0 0 0 1"
    probing sh -c '$PROBE unshare 0x10000000; $PROBE seccomp 1 8 0'
    is "$output" $'Operation not permitted\nDevice or resource busy'
}

@test "a signal from outside and a cancel are killed" {
    for signal in TERM KILL; do
        background kern run --verdict "$VERDICT" --timeout 50 host sleep "$MARK"
        kern=$!
        eventually sleepers
        if [ $signal = TERM ]; then kill "$kern"; else kill -KILL "$(sleepers)"; fi
        status=0
        wait "$kern" || status=$?
        ended killed $((128 + $(kill -l $signal)))
    done
    start_cell host
    send "$(code "import os; os.system('sleep $MARK')")"
    eventually sleepers
    ask '{"cancel":true}' .fault.type
    is "$ANSWER [$(sleepers)]" "killed []"
    stop_cell
}

@test "a program that is missing or out of reach is exec_failed, and a refused mount is startup_failed" {
    box host absent
    ended exec_failed 127
    box host "$(type -P probe)"
    ended exec_failed 126
    files volume .env=KEY=secret
    box "$(at volume)" host true
    ended startup_failed 1
}

@test "no process and no directory is left, however a call ends" {
    apart python3 "$BATS_TEST_DIRNAME/landlock/endings.py"
}

# bats test_tags=once
@test "nor is one with no cgroup, under the oldest ABI" {
    KERN_CGROUP=none KERN_LANDLOCK_ABI=2 apart python3 "$BATS_TEST_DIRNAME/landlock/endings.py"
}

@test "--tty gives the code a terminal of its own, on which Ctrl-C works" {
    run python3 "$SUPPORT/terminal.py" $'typed\n' kern run -t host sh -c 'stty size </dev/tty; echo ready; read -r line; echo "got $line"'
    for part in "31 97" "got typed" "[exit 0]" "[mode restored]"; do
        has "$output" "$part"
    done
    run python3 "$SUPPORT/terminal.py" $'\003' kern run -t host python3 -c 'import time
try:
    print("ready", flush=True); time.sleep(25)
except KeyboardInterrupt:
    print("interrupted")'
    has "$output" interrupted
}

@test "without --tty the caller's terminal cannot be opened, typed into or changed" {
    run python3 "$SUPPORT/terminal.py" '' kern run host python3 -c 'import fcntl, os, termios
for act in lambda: open("/dev/tty"), lambda: fcntl.ioctl(0, termios.TIOCSTI, b"x"), lambda: os.fchmod(1, 0o666), lambda: os.utime(0):
    try:
        act()
    except OSError:
        print("denied", end=" ")'
    has "$output" "denied denied denied denied "
}

@test "a file on stdin can be read and not changed, and one on stdout can only be added to" {
    echo text >in
    echo first >out
    before=$(stat -c '%a %s %z' in)
    kern run host sh -c 'cat /dev/stdin; echo more >/dev/stdin; chmod 777 /dev/stdin /dev/stdout; touch /dev/stdin
        python3 -c "import os; os.fchmod(0, 0o777)"; python3 -c "import os; os.truncate(\"/proc/self/fd/0\", 0)"
        python3 -c "import os; os.ftruncate(1, 0)"; python3 -c "import os; os.fchmod(1, 0o777)"; echo last >/dev/stdout' \
        <in >>out 2>/dev/null
    is "$(stat -c '%a %s %z' in) $(xargs <out)" "$before first text last"
    is "$(stat -c %a out)" "$(stat -c %a in)"
}

@test "no other fd of the caller's reaches the code" {
    mkdir outside
    is "$(kern run host sh -c 'cd /proc/$$/fd && echo *' 7<outside 8>outside/file)" "0 1 2 3"
}

@test "the text of --print-chain runs, and a chain with no kern-seccomp is filtered all the same" {
    PROBE=$(type -P probe)
    chain=$(kern run --print-chain --verdict-fd 4 -v "$PROBE:$PROBE:ro" host "$PROBE" mount)
    has "$chain" " kern-landlock "
    for text in "$chain" "${chain/ kern-seccomp/}"; do
        status=0
        KERN_ISOLATION='' sh -c "$text" 4>"$VERDICT" || status=$?
        ended escape_blocked 159
        is "$(field .isolation)" landlock
    done
    touch outside
    for stages in kern-landlock "kern-verdict kern-landlock" "kern-landlock kern-exec"; do
        # shellcheck disable=SC2086 # a list
        run $stages python3 -c "import os; os.chmod('$PWD/outside', 0o600)"
        has "$status $output" PermissionError
    done
}

@test "each option that needs a namespace is refused, with a line that says so" {
    mkdir folder
    for case in mount=--writable "mount=--tmpfs /x" "mount=--project folder --draft" "mount=$(at folder:draft)" \
        "mount=-v $PWD/folder:/elsewhere" "user=--user 5" "UTS=--hostname box" "network=-p 8000:8000"; do
        for verb in run cell; do
            # shellcheck disable=SC2046,SC2086 # a list
            refuses 2 "needs a ${case%%=*} namespace, and --isolation landlock has none" \
                kern $verb ${case#*=} host $([ $verb = cell ] || echo true) </dev/null
        done
    done
    refuses 2 "--persist needs a PID namespace" kern cell --persist host </dev/null
    refuses 2 "needs a PID namespace" kern cell --name box host </dev/null
    refuses 2 "needs a PID namespace" kern start box host
    refuses 2 "needs a mount namespace" kern landlock -v "$PWD/folder:/elsewhere" true
}

@test "any image but host is refused, by its name or by its directory" {
    refuses 2 "would have to be mounted as the root" kern run "$SMALL" true
    refuses 2 "would have to be mounted as the root" kern cell "$SMALL" </dev/null
    image=$(kern pull --quiet "$SMALL" | kern unpack)
    refuses 2 "would have to be mounted as the root" kern run "rootfs:$image/rootfs" true
    refuses 1 "would have to be mounted as the root" kern landlock --image "$image" echo started
}

@test "a writable volume with a credential or a socket is refused" {
    files with-key deep/er/.env=KEY=secret
    mkdir with-socket
    listen_at with-socket/socket
    refuses 1 "with-key/deep/er/.env may hold credentials" kern run "$(at with-key)" host echo started
    lacks "$stderr" "cannot be read"
    refuses 1 "may hold credentials" kern run --allow-git-writes "$(at with-key)" host echo started
    refuses 1 "is a socket of the host's" kern run "$(at with-socket)" host echo started
    refuses 2 "may hold credentials" kern cell --workspace with-key host </dev/null
}

@test "a writable repository is refused, unless --allow-git-writes is given" {
    repo project file=text
    refuses 1 "or a copy of it with --allow-git-writes" kern run "$(at project)" host echo started
    refuses 1 "or a copy of it with --allow-git-writes" kern run --project project host echo started
    box "$(at project:ro)" -w "$PWD/project" host git log --format=%s
    is "$output" first
    box --isolation namespaces "$(at project)" host touch "$PWD/project/.git/hooks/new"
    ended null 1
    for isolation in landlock namespaces; do
        box --isolation $isolation --allow-git-writes --project project host git commit -q --allow-empty -m $isolation
        is "$(git -C project log -1 --format=%s)" $isolation
    done
}

@test "a read-only volume in a writable one is refused, and the reverse works" {
    mkdir -p outer/inner
    refuses 1 "Landlock cannot keep it read-only" kern run "$(at outer)" "$(at outer/inner:ro)" host echo started
    ln -s outer link
    refuses 1 "Landlock cannot keep it read-only" kern run "$(at link)" "$(at outer/inner:ro)" host echo started
    box "$(at outer:ro)" "$(at outer/inner)" -w "$PWD/outer" host touch inner/new new
    is "$(find outer -name new)" outer/inner/new
}

@test "a read-only volume with a credential works, and that file cannot be read" {
    files data .env=KEY=secret beside=open deep/.env=KEY=secret deep/beside=open
    ln -s .env data/link
    attempt="cd $PWD/data; cat .env deep/.env link beside deep/beside; ln .env \$TMPDIR/own && cat \$TMPDIR/own"
    box "$(at data:ro)" host sh -c "$attempt"
    is "$output" $'open\nopen'
    has "$(field '.notes[]')" "cannot be read"
    cells "$(at data:ro)" host <<<"$(code "import os; _ = os.system('$attempt')")"
    is "$(verdicts .started) $(stream stdout | xargs)" "forked open open"
}

@test "a credential that appears between calls, or while a kernel runs, is not read" {
    for mode in --prewarm=2 --no-warm --kernel; do
        rm -rf data work
        files data beside=open
        start_cell $mode --workspace work "$(at data:ro)" host
        ask "$(code "print(open('$PWD/data/beside').read())")" .exit_code
        is "$mode: $ANSWER" "$mode: 0"
        files data .env=KEY=secret
        ask "$(code "print(open('$PWD/data/.env').read())")" .exit_code
        is "$mode: $ANSWER" "$mode: 1"
        has "$(stream stderr)" PermissionError
        files work .env=KEY=secret
        ask "$(code "print(open('.env').read())")" '.fault.message // .message'
        has "$mode: $ANSWER" "work/.env may hold credentials"
        rm work/.env
        ask "$(code 1)" .exit_code
        is "$mode: $ANSWER" "$mode: 0"
        stop_cell
        lacks "$(stream stdout)" secret
    done
}

@test "where namespaces fail, the error and doctor name Landlock, and kern does not choose it" {
    unset KERN_ISOLATION
    without=(env KERN_CGROUP=none unshare -Ur sh -c 'echo 0 >/proc/sys/user/max_user_namespaces; exec "$@"' sh)
    refuses 1 "the weaker --isolation landlock works here" "${without[@]}" kern run host echo started
    run "${without[@]}" kern cell host <<<"$(code 'print("started")')"
    has "$output" "landlock works here"
    lacks "$output" '"stdout"'
    run -1 "${without[@]}" kern doctor
    has "$output" $'\nok      landlock '
    run -0 "${without[@]}" kern run --isolation landlock host echo started
    run -0 "${without[@]}" kern doctor --isolation landlock
}

@test "they do not name it where it would not work" {
    unset KERN_ISOLATION
    # It is too old for the first, and the second has taken the one seccomp listener.
    for wrapper in "env KERN_LANDLOCK_ABI=1 kern seccomp env" "kern verdict kern seccomp env"; do
        # shellcheck disable=SC2086 # a list
        run -1 $wrapper kern run host echo started
        has "$output" "make the box's namespaces"
        lacks "${output,,}" landlock
        # shellcheck disable=SC2086
        run -1 $wrapper kern doctor
        has "$output" $'\nuntried landlock '
        lacks "$output" "works here"
        # shellcheck disable=SC2086
        run -1 $wrapper kern run --isolation landlock host echo ran
        has "$output" startup_failed
    done
}

@test "doctor --isolation landlock tries each protection under Landlock" {
    box --cpus 1 host true
    limits=$(field '.limits | tojson')
    KERN_ISOLATION='' kern doctor --json --isolation landlock >"$VERDICT"
    is "$(field '.checks | map_values(.mechanism // empty) | tojson')" "$limits"
    is "$(field '.checks | to_entries[] | select(.value.status | IN("ok", "weak") | not) | .key')" overlay
    KERN_LANDLOCK_ABI=1 run -1 kern doctor --isolation landlock
    has "$output" $'\nfailed  landlock '
}
