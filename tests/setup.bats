#!/usr/bin/env bats
# --setup. Every index is on the loopback.
# shellcheck disable=SC2016,SC2154 # text for the shell in the box; "box" sets $stderr
load support/helpers
load support/origin

setup_file() {
    pull_images
    start_origin INDEX
    start_origin OTHER
    export URL=http://127.0.0.1:$INDEX
    export PIP="pip install -q --disable-pip-version-check --retries 0 --index-url $URL/simple greet"
    export NPM="npm install -g --no-audit --no-fund --no-update-notifier --fetch-retries 0 --registry $URL/npm/ greet"
    export APT="rm -rf /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] $URL/apt ./' >/etc/apt/sources.list &&
        apt-get update && apt-get install -y greet"
    echo hello >"$SITE/greeting"
    publish_wheel
    publish_npm "$URL"
    publish_deb
}

teardown_file() {
    stop_origins
}

# requests PART: how many the index has had for it.
requests() {
    grep -c "$1" "$SITE.INDEX.log" || true
}

# A store with nothing but the small image.
small_store() {
    fresh_store
    kern pull --quiet "$SMALL" | kern unpack >/dev/null
}

nothing_derived() {
    is "$(find "$KERN_HOME/images" -mindepth 1 -maxdepth 1 | wc -l) [$(ls "$KERN_HOME/tmp")]" "1 []"
}

# stamp [OPTIONS]: prints something that differs between any two set-ups that really ran.
stamp() {
    kern run --setup 'cat /proc/sys/kernel/random/uuid >/stamp' "$@" "$SMALL" cat /stamp
}

@test "pip and apt-get install into Debian's Python image, once" {
    box --no-pyc-cache "$PYTHON" test -e /usr/lib/python3.11/EXTERNALLY-MANAGED
    ended null 0
    local before
    before=$(requests 'GET .*greet.deb')
    for _ in first second; do
        box --no-pyc-cache --setup "$PIP && $APT" "$PYTHON" sh -ec 'python3 -c "import greet; greet.main()"; greet
            greet-deb; dpkg-query -Wf "\${db:Status-Status}\n" greet; id -un greeter; stat -c %a /var/lib/greet'
        ended null 0
        is "$output [$stderr]" $'hello from pip\nhello from pip\nhello from apt\ninstalled\ngreeter\n2750 []'
    done
    is "$(requests 'GET .*greet.deb')" $((before + 1))
    box --no-pyc-cache "$PYTHON" sh -c 'command -v greet greet-deb; grep greeter /etc/passwd'
    is "$output" ""
}

@test "npm -g installs into an image, through --setup-egress" {
    # The image has no Node, so it borrows this machine's.
    local node npm
    node=$(realpath "$(command -v node)")
    npm=$(dirname "$(dirname "$(realpath "$(command -v npm)")")")
    [[ $(ldd "$node") != *libnode* ]] || skip "this machine's Node is no single file that an image could borrow"
    tar -C "$npm" --exclude docs --exclude man -chf npm.tar .
    box --no-pyc-cache --setup-file "$node" --setup-file npm.tar --setup-egress "127.0.0.1:$INDEX" --setup "set -e
        export no_proxy= NO_PROXY=
        install node /usr/local/bin; tar -C /tmp -xf npm.tar; ln -s /tmp/bin/npm-cli.js /usr/local/bin/npm
        $NPM" "$PYTHON" sh -ec 'greet-js; node -p "require(\"greet\")"'
    ended null 0
    is "$output" $'hello from npm\nhello from npm'
}

@test "apt-get also works for one run, with --writable and --egress-allow" {
    box --no-pyc-cache --timeout 4m --writable --allow-setid -e no_proxy= --egress-allow "127.0.0.1:$INDEX" "$PYTHON" \
        sh -c "($APT) >&2 && greet-deb"
    ended null 0
    is "$output" "hello from apt"
}

@test "on host, pip and npm -g install into a prefix that later runs find" {
    box --setup "$PIP && $NPM" host sh -ec 'python3 -c "import greet; print(greet.__file__)" | cut -d/ -f-3
        greet; greet-js; node -p "require(\"greet\")"; touch /opt/kern/new'
    is "$output" $'/opt/kern\nhello from pip\nhello from npm\nhello from npm'
    has "$stderr" "Read-only file system"
    box host sh -c 'command -v greet greet-js; ls /opt/kern'
    is "$output" ""
}

@test "on host, a set-up is made again for another Python, and one from an earlier release serves until then" {
    fresh_store
    mkdir bin
    cp /bin/true bin/python3.98
    cp /bin/true bin/python3.99
    command='cat /proc/sys/kernel/random/uuid >/opt/kern/stamp'
    with_python() {
        [ "$(readlink bin/python3)" = "$1" ] || ln -sf "$1" bin/python3
        KERN_CGROUP=none unshare -Urm sh -c 'mount --bind bin /usr/local/bin && exec kern run --setup "$0" host cat /opt/kern/stamp' "$command"
    }
    first=$(with_python python3.98)
    touch bin/python3.98
    is "$(with_python python3.98)" "$first"
    mv "$KERN_HOME"/images/* "$KERN_HOME/images/$(echo "setup host ${#command} $command" | sha256sum | cut -c1-64)"
    is "$(with_python python3.98)" "$first"
    second=$(with_python python3.99)
    [ -n "$second" ]
    [ "$second" != "$first" ]
}

@test "a set-up that writes past its cap stores nothing" {
    for image in "$SMALL" host; do
        box --setup 'head -c 30000000 /dev/zero >../big' --setup-disk 8M "$image" true
        ended startup_failed 1
        has "$stderr" "raise --setup-disk"
        box --setup 'head -c 3000000 /dev/zero >../big' --setup-disk 8M "$image" true
        ended null 0
    done
}

@test "an image that was not yet on the disk counts as absent after another boot" {
    fresh_store
    base=$(kern pull --quiet "$SMALL" | kern unpack)
    derived=$(kern setup --setup 'echo made >/made' "$base")
    for image in "$base" "$derived"; do
        flock "$image/boot" grep -qx synced "$image/boot"
        echo 00000000-0000-0000-0000-000000000000 >"$image/boot"
        : >"$image/rootfs/srv/greeting"
    done
    refuses 1 "went down before the image" kern-ns --image "$base" true
    is "$(kern image ls --json | jq -c '[.[].path]')" "[null,null]"
    is "$(kern run --setup 'echo made >/made' "$SMALL" cat /srv/greeting /made | xargs)" "hello made"
}

@test "on host, the host's own files stay read-only" {
    box --setup "touch /usr/kern-$MARK" host true
    ended startup_failed 1
    has "$stderr" "Read-only file system"
}

@test "later runs are read-only, have no network, and keep the image's settings" {
    box --setup-network host --setup "wget -qO /kept $URL/greeting" "$SMALL" sh -c "cat /kept; touch /new; wget -qO- $URL/greeting"
    is "$output" hello
    has "$stderr" "Read-only file system"
    has "$stderr" "Connection refused"
    box --setup 'test "$(id -u) $COLOUR" = "0 green"' "$SMALL:app"
    is "$output" "app /srv green default"
}

@test "a stored set-up starts no second box, and connects to nothing" {
    local first
    first=$(stamp)
    ASAN_OPTIONS=detect_leaks=0 strace -f -o trace -e trace=connect,execve \
        kern run --setup 'cat /proc/sys/kernel/random/uuid >/stamp' "$SMALL" cat /stamp >second
    is "$(<second)" "$first"
    lacks "$(<trace)" AF_INET
    lacks "$(<trace)" '"/bin/sh"'
}

@test "tar unpacks the files of another owner" {
    echo kept >file
    tar --owner 123456 --group 123456 --numeric-owner -cf foreign.tar file
    box --setup-file foreign.tar --setup 'tar -C /opt/kern --same-owner -xf foreign.tar' host cat /opt/kern/file
    is "$output [$stderr]" "kept []"
    box -w /tmp "$PYTHON" sh -c 'tar --same-owner -x && cat file' <foreign.tar
    is "$output [$stderr]" "kept []"
}

@test "the key is the base, the command, and the names, contents and modes of the files" {
    mkdir dir
    echo 1 | tee a b dir/c >/dev/null
    {
        stamp
        stamp --setup-file a
        stamp --setup-file b
        stamp --setup-file dir
        echo 2 >a && stamp --setup-file a
        chmod +x a && stamp --setup-file a
        echo 2 >dir/c && stamp --setup-file dir
        kern run --setup 'cat /proc/sys/kernel/random/uuid > /stamp' "$SMALL" cat /stamp
        kern run --setup 'cat /proc/sys/kernel/random/uuid >/stamp' --entrypoint cat "$SMALL:app" /stamp
    } >stamps
    is "$(sort -u stamps | wc -l)" 9
    mkdir elsewhere
    echo 1 >elsewhere/a
    is "$(cd elsewhere && stamp --setup-file ./a --setup-timeout 1h -e X=1 -m 64m)" "$(sed -n 2p stamps)"
    is "$(stamp --setup-file "$PWD/elsewhere/a")" "$(sed -n 2p stamps)"
}

@test "the command sees its files, and no volume, variable or input of the run" {
    mkdir -p 'my dir/below' 'my dir/.git' volume
    printf '#!/bin/sh\necho ran\n' >'my dir/below/script'
    chmod +x 'my dir/below/script'
    touch 'my dir/.git/config' unnamed volume/file
    SECRET=1 box -v "$PWD/volume:/volume" -e SECRET --setup-file 'my dir' --setup \
        '{ find . -type f; my\ dir/below/script; ls /volume; echo "[$SECRET]"; cat; } >/seen 2>/dev/null; pwd >/where' \
        "$SMALL" sh -c 'cat /seen -; test ! -e "$(cat /where)"' <<<input
    ended null 0
    is "$output" $'./my dir/below/script\nran\n[]\ninput'
}

@test "a file that cannot be used stops the run, and says why" {
    mkdir links one two
    ln -s ../elsewhere links/link
    mkfifo pipe
    touch one/same two/same
    truncate -s 4097M large
    refuses 1 "--setup-file missing: No such file" kern run --setup true --setup-file missing "$SMALL" true
    refuses 1 "links/link is a symlink" kern run --setup true --setup-file links "$SMALL" true
    refuses 1 "expected a file" kern run --setup true --setup-file pipe "$SMALL" true
    refuses 1 "more than 4 GiB" kern run --setup true --setup-file large "$SMALL" true
    refuses 1 "two files have this name" \
        kern run --setup true --setup-file "$PWD/one/same" --setup-file "$PWD/two/same" "$SMALL" true
}

@test "--setup-egress narrows the network, and a failure names what it refused" {
    box --setup-egress "127.0.0.1:$INDEX" --setup "no_proxy= wget -qO- http://127.0.0.1:$OTHER/refused" "$SMALL" true
    ended startup_failed 1
    has "$(field .fault.message)" "--setup-egress refused 127.0.0.1:$OTHER"
    box --setup-egress "127.0.0.1:$INDEX" --setup "wget -Y off -qO- http://127.0.0.1:$OTHER/refused" "$SMALL" true
    has "$stderr" "Connection refused"
    lacks "$(<"$SITE.OTHER.log")" refused
}

@test "on the host's network, its proxy variables reach the command, and are not stored" {
    HTTPS_PROXY=http://127.0.0.1:$OTHER box --setup-network host --setup 'echo "$HTTPS_PROXY" >/proxy' "$SMALL" sh -c 'cat /proxy; env | grep -ci proxy'
    is "$output" "http://127.0.0.1:$OTHER"$'\n0'
}

@test "a failed set-up stores nothing, shows its output, and is tried again" {
    small_store
    for _ in first second; do
        box --setup 'touch /half; echo out; printf err >&2; exit 7' "$SMALL" echo ran
        ended startup_failed 1
        is "[$output] $(head -2 <<<"$stderr" | xargs)" "[] out err"
        is "$(field .fault.message)" "--setup exited with 7, and nothing was stored"
        nothing_derived
    done
}

@test "a terminal sees the output as it comes, and Ctrl-C leaves nothing" {
    small_store
    mkfifo keys
    exec 8<>keys
    background sh -c 'exec env --default-signal=INT script -qec "$1" /dev/null <keys >screen' sh \
        "exec kern run --setup 'echo working; sleep $MARK' $SMALL true"
    eventually grep -qs working screen
    printf '\3' >&8
    wait $! || status=$?
    is "$status" 130
    eventually all_gone
    nothing_derived
}

@test "of a flood of output, the end is shown" {
    box --setup 'seq 500000; false' "$SMALL" true
    has "$stderr" $'499999\n500000'
    [ ${#stderr} -lt 70000 ]
}

@test "a set-up has a deadline of its own" {
    small_store
    box --setup-timeout 0.3 --setup "sleep $MARK" "$SMALL" true
    ended startup_failed 1
    has "$(field .fault.message)" "raise --setup-timeout"
    nothing_derived
    all_gone
}

@test "first runs at the same time share one set-up" {
    small_store
    local runs=()
    for i in 1 2 3 4; do
        background kern run --setup-network host --setup "wget -q $URL/greeting?$MARK; sleep 0.5; cat /proc/sys/kernel/random/uuid >/stamp" \
            "$SMALL" cat /stamp >"out$i"
        runs+=($!)
    done
    for run in "${runs[@]}"; do wait "$run"; done
    is "$(cat out? | uniq -c | awk '{ print $1 }') $(requests "$MARK")" "4 1"
}

@test "SIGTERM midway ends the command, and leaves nothing" {
    small_store
    local base
    base=$(kern pull --quiet "$SMALL" | kern unpack)
    background kern run --verdict "$VERDICT" --setup "sleep $MARK" "$SMALL" true
    eventually sleepers
    kill $!
    wait $! || status=$?
    ended killed 143
    all_gone
    nothing_derived
    background kern setup --setup "sleep $MARK" "$base"
    eventually sleepers
    kill $!
    wait $! || status=$?
    is "$status" 143
    all_gone
    nothing_derived
}

@test "after SIGKILL midway, the run that was waiting starts afresh" {
    small_store
    local command="echo once >>/count; wget -q $URL/go-$MARK || sleep $MARK" first
    background kern run --setup-network host --setup "$command" "$SMALL" true
    first=$!
    eventually sleepers
    touch "$SITE/go-$MARK"
    background kern run --setup-network host --setup "$command" "$SMALL" cat /count >out
    kill -KILL "$first"
    wait $!
    is "$(<out) [$(ls "$KERN_HOME/tmp")]" "once []"
    eventually all_gone
}

@test "kern-setup prints a directory that can be run, and set up further" {
    local first second
    first=$(kern-setup --setup 'mkdir -p /a/closed; echo 1 >/a/closed/file; ln /a/closed/file /a/link; ln -s gone /a/sym
        mkfifo /a/fifo; touch -d 2001-01-01 /a/link; chmod 0 /a/link /a/closed' "$(kern-pull --quiet "$SMALL" | kern-unpack)")
    second=$(kern-setup --setup 'stat -c "%a %h %y" /a/link >/seen; chmod 600 /a/link; echo 2 >>/a/link' "$first")
    run kern-ns --image "$second" kern-exec -- sh -c 'cut -c-14 /seen; cat /a/closed/file; readlink /a/sym; test -p /a/fifo'
    is "$status $output" $'0 0 2 2001-01-01\n1\n2\ngone'
    is "$(stat -c %s "$first/rootfs/a/link")" 2
    second=$(kern-setup --setup 'echo 2 >>/opt/kern/file' "$(kern-setup --setup 'echo 1 >/opt/kern/file' host)")
    is "$(kern-ns --image "$second" kern-exec -- cat /opt/kern/file)" $'1\n2'
}

@test "a caller that ignores SIGCHLD still gets its set-up" {
    run env --ignore-signal=CHLD kern-setup --setup "echo $MARK >/mark" "$(kern-pull --quiet "$SMALL" | kern-unpack)"
    is "$status $(<"$output/rootfs/mark")" "0 $MARK"
}

@test "bad use of --setup is refused before anything runs" {
    refuses 2 "--setup-file needs --setup" kern run --setup-file x host true
    refuses 2 "join the commands with &&" kern run --setup true --setup false host true
    refuses 2 "expected HOST" kern run --setup true --setup-egress https://site.test host true
    refuses 2 "cannot be turned off" kern run --setup true --setup-timeout 0 host true
    refuses 2 "usage: kern-setup" kern-setup host
    refuses 1 "needs an image with a digest" kern run --setup true "rootfs:$PWD" true
}
