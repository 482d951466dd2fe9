#!/usr/bin/env bats
# kern-cell's protocol and processes. What cells do is in cases.bats and runners.bats.
# shellcheck disable=SC2016,SC2153,SC2154 # code for the box; set by the helpers and by "run"

load support/helpers
load support/cells

setup_file() {
    pull_images
}

sh_cell() {
    code "$1" "$(jq -c '{language: "sh"} + .' <<<"${2:-null}")"
}

@test "from a shell: a request in, its events out, exit 0 whatever the cell did" {
    { code 'print(6*7); 1+1' '{"id":"a"}' && code 'raise SystemExit(3)' '{"id":7}'; } | cells host
    is "$(stream stdout)" 42
    is "$(jq -c 'select(.event == "result") | [.id, .data]' events)" '["a",{"text/plain":"2"}]'
    is "$(verdicts '[.id, .exit_code, .fault, .image]')" $'["a",0,null,"host"]\n[7,3,null,"host"]'
}

@test "each malformed request gets one error event that names the cause, and the next is served" {
    while IFS='|' read -r line cause; do
        printf '%s\n' "$line" >>lines
        echo "$cause" >>causes
    done <<'END'
nonsense|not valid JSON
[1]|a request is an object
{}|give one of code and argv
{"code":"1","argv":["x"]}|give one of code and argv
{"code":1}|code must be a string
{"code":"1","language":"perl"}|unknown language 'perl'
{"code":"1","timeout":3}|unknown key 'timeout'
{"code":"1","timeout_s":0}|timeout_s must be a number of seconds above 0
{"code":"1","timeout_s":"3"}|timeout_s must be a number
{"code":"1","code":"2"}|there twice
{"argv":"ls -l"}|argv must be a list
{"argv":[]}|argv must be a list
{"argv":["a\u0000b"]}|no NUL
{"argv":["cat"],"stdin_base64":"!"}|stdin_base64
{"argv":["cat"],"stdin":"a","stdin_base64":"YQ=="}|one of stdin and stdin_base64
{"code":"1","id":[1]}|id must be
{"code":"1","text":{"style":"odd"}}|style
{"cancel":[1]}|cancel
{"open":{"memory_mb":5}}|first line
END
    { cat lines && echo '{"argv":["echo","served"]}'; } | cells "$SMALL"
    jq -r 'select(.event == "error" and .kind == "request") | .message' events >messages
    is "$(wc -l <messages)" "$(wc -l <causes)"
    while read -r message && read -r cause <&4; do has "$message" "$cause"; done <messages 4<causes
    is "$(stream stdout)" served
}

@test "a byte-order mark, CRLF, blank lines and a missing last newline change nothing" {
    printf '\xef\xbb\xbf\r\n\n{"argv":["echo","a"]}\r\n  \r\n{"argv":["echo","b"]}' | cells "$SMALL"
    is "$(stream stdout) $(jq -r .event events | sort -u | xargs)" $'a\nb stdout verdict'
}

@test "output is exact: NUL, bytes that are no UTF-8, and a character split between two writes" {
    sh_cell 'printf "a\0b"; sleep 0.1; printf "\342\202"; sleep 0.1; printf "\254"; sleep 0.1; printf "\377" >&2' | cells "$SMALL"
    is "$(stream stdout | od -An -tx1 | xargs)" "61 00 62 e2 82 ac"
    is "$(jq -r 'select(.event == "stderr") | .base64' events)" /w==
}

@test "stdin is exact, at any size, and a program that ignores it is not held up" {
    head -c 3000000 /dev/urandom >data
    base64 -w0 data | jq -Rc '{argv: ["sha256sum"], stdin_base64: .}, {argv: ["true"], stdin_base64: .}' | cells "$SMALL"
    is "$(stream stdout)" "$(sha256sum <data)"
    is "$(verdicts .exit_code | xargs)" "0 0"
}

@test "input that cannot be read is an error, and stdin that cannot be read back is never cut short" {
    refuses 1 "read the requests: Is a directory" kern cell "$SMALL" <.
    head -c 300000 /dev/zero | base64 -w0 | jq -Rc '{argv: ["wc", "-c"], stdin_base64: .}' >request
    strace -o trace -e inject=pread64:error=EIO:when=3+ -e trace=pread64 kern cell "$SMALL" <request >events
    is "$(verdicts .fault.message) [$(stream stdout)]" "its stdin could not be read back from TMPDIR []"
}

@test "a large request is no part of the box's memory" {
    { printf '{"argv":["sh","-c","sleep 0.2; wc -c"],"stdin":"' && head -c 40000000 /dev/zero | tr '\0' x && echo '"}'; } |
        KERN_CGROUP=none cells --memory 32M "$SMALL"
    is "$(stream stdout) $(verdicts .fault)" "40000000 null"
}

@test "--max-output keeps the head and the tail, cuts no character, and the code runs on" {
    { sh_cell 'seq 100000; touch done' && sh_cell 'printf 1234567890'; } | cells --max-output 10 "$SMALL"
    is "$(stream stdout | tr '\n' _)" 1_2_30000_1234567890
    is "$(jq -s 'map(.skipped) | add' events)" $(($(seq 100000 | wc -c) - 10))
    is "$(verdicts '[.truncated, .files[].path]')" $'[true,"done"]\n[false]'
    sh_cell 'printf €€€€€€€€€€' | cells --max-output 14 "$SMALL"
    is "$(stream stdout)" €€€€
}

@test "output streams while the cell runs, and cancel ends only that request" {
    start_cell "$SMALL"
    send '{"cancel":true}' "$(sh_cell "echo begun; sleep $MARK")"
    eventually grep -q begun events
    ask '{"cancel":true}' '[.fault.type, .exit_code]'
    is "$ANSWER" '["killed",137]'
    run ! sleepers
    send '{"cancel":true}'
    ask '{"argv":["sleep","0.1"]}' '[.fault, .exit_code]'
    is "$ANSWER" '[null,0]'
}

@test "a cancel goes to the request on the line before it, not to the one that is running" {
    printf '%s\n' '{"argv":["sleep","0.2"]}' '{"argv":["sleep","20"]}' '{"cancel":true}' | cells "$SMALL"
    is "$(verdicts .fault.type | xargs)" "null killed"
}

@test "close ends it as the end of the input does" {
    start_cell "$SMALL"
    send '{"argv":["echo","a"]}' '{"close":true}' '{"argv":["echo","b"]}'
    wait "$CELL"
    is "$(stream stdout)" a
}

@test "a slow reader neither swells kern-cell nor turns a finished cell into a timeout" {
    mkfifo out
    { sh_cell yes '{"timeout_s":1}' && sh_cell 'echo last'; } >in
    background sh -c 'exec kern cell "$0" <in >out' "$SMALL"
    exec 7<out
    sleep 2
    [ "$PASS" = sanitized ] || [ "$(awk '/VmHWM/ { print $2 }' "/proc/$!/status")" -lt 16000 ]
    cat <&7 >events
    is "$(verdicts .fault.type | xargs)" "timeout null"
}

@test "when its reader is gone it ends, with its box and its workspace" {
    mkdir tmp
    { sh_cell "echo begun; sleep $MARK" '{"timeout_s":200}'; } >in
    TMPDIR=$PWD/tmp timeout 50 kern cell "$SMALL" <in | head -n 1 >events
    is "${PIPESTATUS[0]} $(ls tmp)" "0 "
    run ! sleepers
}

@test "SIGTERM gives the request its verdict; SIGKILL leaves nothing either" {
    mkdir tmp
    for signal in TERM KILL; do
        TMPDIR=$PWD/tmp start_cell --prewarm 1 "$PYTHON"
        send "$(sh_cell "mkdir -p a/b; chmod 0 a .; sleep $MARK")"
        eventually sleepers
        mapfile -t family < <(below "$CELL")
        kill "-$signal" "$CELL"
        status=0 && stop_cell || status=$?
        eventually are_gone "${family[@]}"
        is "$(ls tmp)" ""
        [ "$signal" = KILL ] || is "$status $(verdicts .fault.type)" "143 killed"
    done
}

@test "if a box's PID 1 or the supervisor is killed, the request is killed and the next is served" {
    start_cell --prewarm 2 "$PYTHON"
    for generations in 1 2; do
        send "$(sh_cell "exec sleep $MARK")"
        eventually sleepers
        victim=$(sleepers)
        is "$(ps -o comm= -p "$(parent_of "$victim")")" kern-init
        for _ in $(seq "$generations"); do victim=$(parent_of "$victim"); done
        kill -KILL "$victim"
        await
        is "$(verdicts .fault.type | tail -n 1)" killed
        eventually all_gone
        for request in '{"argv":["true"]}' '{"code":"1"}'; do
            ask "$request" '[.fault, .exit_code]'
            is "$ANSWER" '[null,0]'
        done
    done
}

@test "--prewarm: each box is used once, waits past the deadline, has preloaded, and is replaced" {
    start_cell --prewarm 2 --preload decimal --timeout 1 "$PYTHON"
    eventually has_interpreters 2
    mapfile -t first < <(interpreters)
    sleep 1.2
    cell=$(code 'import os, sys; print("decimal" in sys.modules, os.listdir("/tmp"), input()); open("/tmp/x", "w")' '{"stdin":"in","timeout_s":90}')
    for _ in 1 2 3; do ask "$cell" .fault; done
    is "$(stream stdout | uniq -c | xargs)" "3 True [] in"
    eventually are_gone "${first[@]}"
    eventually has_interpreters 2
    ask "$(code 'import time; time.sleep(20)')" '[.fault.message, .duration_ms >= 1000]'
    is "$ANSWER" '["ran longer than 1s; raise --timeout",true]'
}

@test "a waiting box that has died, or was built before a .git or a credential appeared, is not used" {
    mkdir ws
    start_cell --prewarm 1 --workspace ws "$PYTHON"
    eventually has_interpreters 1
    init=$(parent_of "$(interpreters)")
    kill -KILL "$(interpreters)"
    eventually are_gone "$init"
    ask "$(code 1)" '[.fault, .exit_code]'
    is "$ANSWER" '[null,0]'
    eventually has_interpreters 1
    mkdir ws/.git
    echo secret >ws/.npmrc
    ask "$(code 'print(repr(open(".npmrc").read())); open(".git/hook", "w")')" .error.name
    is "$ANSWER $(stream stdout)" "OSError ''"
}

@test "what others write while a box waits is not held against it, but its own growth is" {
    mkdir ws
    for mode in --prewarm=1 --kernel; do
        start_cell "$mode" --disk 8M --workspace ws "$PYTHON"
        eventually has_interpreters 1
        head -c 20M /dev/zero >ws/other
        sleep 0.3
        ask "$(code 'import time; time.sleep(0.3)')" '[.fault, .files]'
        is "$ANSWER" '[null,[]]'
        ask "$(code 'import os; f = open("own", "wb"); f.write(bytes(60 << 20)); f.flush(); os.fsync(f.fileno())')" .fault.type
        is "$ANSWER" disk_full
        stop_cell
        rm ws/*
    done
}

@test "nothing in a box runs after its verdict, though the cell left a writer behind" {
    mkdir ws
    start_cell --prewarm 1 --workspace ws "$PYTHON"
    ask "$(code 'import os, subprocess, time
subprocess.Popen(["sh", "-c", "for i in $(seq 200000); do echo $i >>log; done"], start_new_session=True)
while not os.path.exists("log") or not os.path.getsize("log"): time.sleep(0.01)')" '.files[0].size'
    sleep 0.3
    is "$(stat -c %s ws/log)" "$ANSWER"
}

@test "a child that ran out of memory is oom, though the cell carried on and finished" {
    cell=$(code 'import subprocess; subprocess.run(["python3", "-c", "x = bytearray(200 << 20)"])')
    for mode in --prewarm=1 --kernel; do
        printf '%s\n' "$cell" "$cell" "$(code 1)" | cells "$mode" --memory 64M "$PYTHON"
        is "$(verdicts .fault.type | xargs)" "oom oom null"
    done
}

@test "a kernel: no deadline between cells, figures for each, and other languages beside it" {
    start_cell --kernel --timeout 1 "$PYTHON"
    ask "$(code 'import time
x = time.process_time()
while time.process_time() < x + 0.3: pass' '{"timeout_s":90}')" '.cpu_ms >= 300'
    is "$ANSWER" true
    sleep 1.2
    ask "$(sh_cell 'echo beside >file' '{"timeout_s":90}')" '[.exit_code, .state_lost]'
    is "$ANSWER" '[0,false]'
    ask "$(code 'x, open("file").read()' '{"timeout_s":90}')" '[.exit_code, .state_lost, .cpu_ms < 200]'
    is "$ANSWER" '[0,false,true]'
    ask "$(code 1 '{"stdin":"x"}')" .message
    has "$ANSWER" "has no stdin"
}

@test "with no cgroup, a kernel's brief child over the memory cap is oom, and one that maps a large file is not" {
    mkdir work && truncate -s 200M work/large
    echo "import mmap; f = open('large'); mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ)[::4096]" >work/reader.py
    KERN_CGROUP=none start_cell --kernel --memory 64M --workspace work host
    for _ in 1 2 3 4 5; do
        # The watchdog looks less and less often while nothing grows.
        ask "$(code 'import os, time; time.sleep(0.3); os.system("dd if=/dev/zero of=/dev/null bs=80M count=1")')" \
            '[.fault.type]'
        is "$ANSWER" '["oom"]'
    done
    ask "$(code 'import subprocess; subprocess.run(["python3", "reader.py"], check=True)')" '[.exit_code, .fault]'
    is "$ANSWER" '[0,null]'
}

@test "a kernel that dies between cells is replaced, and the next verdict says so, once" {
    start_cell --kernel "$PYTHON"
    ask "$(code 'x = 1')" .exit_code
    init=$(parent_of "$(interpreters)")
    kill -KILL "$(interpreters)"
    eventually are_gone "$init"
    ask "$(code 'y = 2')" '[.exit_code, .state_lost, .notes[0]]'
    has "$ANSWER" '[0,true,"the kernel ended between cells'
    ask "$(code y)" '[.exit_code, .state_lost, .notes]'
    is "$ANSWER" '[0,false,[]]'
}

@test "a source that code has turned into a symlink is never mounted, in this process or one that resumes" {
    mkdir -p ws/a/data outside/data
    echo secret >outside/data/file
    settings=$(jq -nc --arg image "$SMALL" '{$image, listen: true, workspace: "ws", mounts: {"ws/a/data": "/data"}}')
    start_cell
    ask "{\"open\":$settings}" .resume
    resume=$ANSWER
    ask "$(sh_cell "mv a b && ln -s '$PWD/outside' a")" .exit_code
    is "$ANSWER" 0
    ask '{"argv":["cat","/data/file"]}' '[.fault.type, .fault.message]'
    has "$ANSWER" startup_failed
    has "$ANSWER" "a symlink in its path"
    { jq -c --argjson resume "$resume" '{open: (. + {$resume})}' <<<"$settings" && echo '{"argv":["cat","/data/file"]}'; } | cells
    is "$(verdicts .fault.type) $(stream stdout)" "startup_failed "
}

@test "a bad setting is one error event that calls it by the caller's name, and nothing is made" {
    while IFS='|' read -r settings kind setting cause; do
        run --separate-stderr kern cell <<<"{\"open\":{\"image\":\"host\",$settings}}"
        is "$status ${#lines[@]} $(jq -r '"\(.kind) \(.setting)"' <<<"$output") [$stderr]" "2 1 $kind $setting []"
        has "$(jq -r .message <<<"$output")" "$cause"
    done <<'END'
"memory_mb":0|usage|memory_mb|memory_mb must be a number above 0
"memory_mb":1,"names":{"memory_mb":"memoryMb"}|usage|memory_mb|memoryMb '1M': the least is 4M
"pids":1.5|usage|pids|pids '1.5'
"timeout_s":null|usage|timeout_s|timeout_s must be
"network":true,"egress_allow":["example.org"]|usage|egress_allow|egress_allow and network exclude each other
"egress_allow":"example.org"|usage|egress_allow|egress_allow must be a list
"mounts":{".":["/x","r"]}|usage|mounts|mounts must map
"mounts":{".":"/workspace"}|usage|mounts|give that directory as workspace
"mounts":{"/etc":"/x"}|mount_refused|mounts|the host's /etc
"mounts":{".":"/proc/x"}|mount_refused|mounts|refused target
"workspace":"new/.ssh/x"|mount_refused|workspace|holds credentials
"env":{"A=B":"c"}|usage|env|no variable name
"cap_drop":[]|usage|cap_drop|cap_drop can only be ["ALL"]
"prewarm":65|usage|prewarm|the most is 64
"memory":5|usage|memory|unknown setting 'memory'; did you mean memory_mb?
"max_output":5,"camel_case":true|usage|max_output|unknown setting 'maxOutput'; did you mean maxOutputBytes?
"args":["--tty"]|usage|null|unknown option --tty
"timeout_s":0,"camel_case":true,"names":{"pids":"tasks"}|usage|timeout_s|timeoutS must be
"timeout_s":0,"camel_case":true,"names":{"timeout_s":"my_limit"}|usage|timeout_s|my_limit must be
"camel_case":"yes"|usage|camel_case|camel_case must be true or false
"join":{}|usage|join|unknown setting 'join'; the manual lists
"protocol":3|protocol|null|the client speaks protocol 3, and this kern speaks 2
END
    cells <<<'{"open":{"image":"nowhere.invalid/x","workspace":"new","check":true}}'
    is "$(jq -r .event events)" ready
    [ ! -e new ]
}

@test "ready gives the protocol, and the value that each setting ended up with" {
    cells --pids-limit 9 --memory 1G <<<'{"open":{"image":"host","memory_mb":64,"disk_mb":null,"check":true}}'
    is "$(jq -c '[.protocol, (.settings | .memory_mb, .pids, .disk_mb, .timeout_s)]' events)" '[2,64,9,null,30]'
}

@test "a fault has its setting's key, and its message the words of whoever asked" {
    nap='{"argv":["sleep","20"],"timeout_s":0.3}'
    words='.fault | "\(.setting) \(.message | sub(".*raise "; ""))"'
    cells "$SMALL" <<<"$nap"
    is "$(verdicts "$words")" "timeout_s --timeout"
    for names in null:timeout_s '{},"camel_case":true:timeoutS' '{"timeout_s":"limit"}:limit'; do
        printf '%s\n' "{\"open\":{\"image\":\"$SMALL\",\"names\":${names%:*}}}" "$nap" | cells
        is "$(verdicts "$words")" "timeout_s ${names##*:}"
    done
}

@test "what a program, its name or a set-up says is never reworded" {
    fresh_store
    printf '%s\n' "{\"open\":{\"image\":\"$SMALL\"}}" '{"argv":["--memory"]}' | cells
    has "$(verdicts .fault.message)" "cannot run --memory:"
    run kern cell <<<"{\"open\":{\"image\":\"$SMALL\",\"setup\":\"echo pip --timeout 60 --memory >&2; false\"}}"
    has "$(jq -r 'select(.event == "error") | .message' <<<"$output")" $'\npip --timeout 60 --memory'
}

@test "settings reach the box, and no value of env is on a command line" {
    mkdir 'a:b,"c'
    echo odd >'a:b,"c/file'
    start_cell
    ask "$(jq -nc --arg image "$SMALL" --arg mark "$MARK" '{open: {$image, env: {SECRET: "s3\($mark)"}, user: 1234, cpus: 1.5,
        timeout_s: 1e3, pids: null, mounts: {"a:b,\"c": ["/in", "ro"]}, tmpfs: {"/scratch": "1m"}, track_files: false}}')" .event
    send "$(sh_cell "id -u; cat /in/file; touch /in/x 2>/dev/null || echo \${SECRET#s3}; touch made; stat -fc %b /scratch; sleep $MARK")"
    eventually sleepers
    run ! pgrep -f "s3$MARK"
    ask '{"cancel":true}' '[.limits.pids, .limits.cpu != "none", .files]'
    is "$ANSWER $(stream stdout | xargs)" "[\"none\",true,[]] 1234 odd $MARK $((1048576 / $(getconf PAGESIZE)))"
}

@test "a missing image is each request's fault, until it is there; a failed set-up is an error with its output" {
    fresh_store
    start_cell
    ask '{"open":{"image":"oci:later:small"}}' .event
    is "$ANSWER" ready
    ask '{"argv":["true"]}' .fault.type
    is "$ANSWER" startup_failed
    ln -s "$FIXTURES/oci" later
    ask '{"argv":["true"]}' '[.fault, .exit_code]'
    is "$ANSWER" '[null,0]'
    run kern cell <<<'{"open":{"image":"oci:later:small","setup":"echo no such package >&2; exit 4"}}'
    is "$status $(jq -r 'select(.event == "error") | .kind, .message' <<<"$output")" \
        $'2 setup_failed\nsetup exited with 4, and nothing was stored\nno such package'
    has "$(jq -r 'select(.event == "progress") | .message' <<<"$output")" "setting up oci:later:small"
}

@test "a request that is cancelled during the set-up is killed, and the set-up goes on" {
    fresh_store
    start_cell --setup "sleep $MARK; echo made >/made" "$SMALL"
    eventually sleepers
    send '{"argv":["true"]}'
    ask '{"cancel":true}' .fault.type
    is "$ANSWER" killed
    kill "$(sleepers)"
    ask '{"argv":["cat","/made"]}' .exit_code
    is "$(stream stdout)" made
}

@test "usage: no image, code after the image, and a control fd with nowhere to answer" {
    refuses 2 "no image given" kern cell <<<'{"code":"1"}'
    refuses 2 "code goes on stdin" kern cell host 'print(1)'
    refuses 2 "--verdict-fd" kern verdict --control-fd 4 true 4</dev/null
}

@test "kern-verdict --control-fd: a bad line or the fd's end is the end of the run" {
    mkfifo control
    for line in "start soon" ""; do
        background kern verdict --control-fd 4 --verdict-fd 5 sleep "$MARK" 4< <(cat control) 5>"$VERDICT"
        printf '%s' "${line:+$line$'\n'}" >control
        status=0 && wait $! || status=$?
        ended killed 137
        has "$(field .fault.message)" "control fd"
    done
}
