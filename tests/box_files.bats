#!/usr/bin/env bats
# kern-files --box: the files of a lasting sandbox.
# shellcheck disable=SC2016,SC2154 # for the box's shell; set by the helpers
load support/helpers

# open_box [OPTIONS]: a lasting sandbox on the folder w. It ends with the test, which closes its input.
open_box() {
    mkdir -p w
    mkfifo requests events
    kern cell --persist "$@" host <requests >events 3>&- &
    STARTED+=($!)
    exec {REQUESTS}>requests {EVENTS}<events
    echo '{"open":{}}' >&"$REQUESTS"
    read -r -t 30 -u "$EVENTS" READY
    mapfile -t FILE_OPTIONS < <(jq -r '.file_options[]' <<<"$READY")
    has "${FILE_OPTIONS[*]}" --box=
}

# inside SCRIPT: prints its stdout, and fails if it does.
inside() {
    jq -nc '{argv: ["sh", "-ec", $ARGS.positional[0]]}' --args "$1" >&"$REQUESTS"
    while read -r -t 30 -u "$EVENTS" event && [[ $event != *'"event":"verdict"'* ]]; do
        jq -j 'select(.event == "stdout").text' <<<"$event"
    done
    is "$(jq .exit_code <<<"$event")" 0
}

# files VERB [ARGS...]
files() {
    kern files "$1" "${FILE_OPTIONS[@]}" w "${@:2}"
}

# code_of VERB ARGS...: the name of the errno with which it fails.
code_of() {
    refuses 1 '{"message":' files "$@" --json-errors </dev/null && jq -r .code <<<"$stderr"
}

@test "every verb takes any path of the box, and a relative one is from the workspace" {
    open_box --workspace w
    files write "/tmp/$MARK/a/f" <<<one
    files write --confirm-fd 4 rel/f <<<two 4<<<y
    is "$(files edit "/tmp/$MARK/a/f" <<<'{"old_string":"one","new_string":"three"}')" 1
    files mkdir "../tmp/$MARK/b/c"
    is "$(inside "cat /tmp/$MARK/a/f rel/f; echo four >/tmp/$MARK/b/c/g" | xargs) $(<w/rel/f)" "three two two"
    [ ! -e "/tmp/$MARK" ]
    is "$(files read "/tmp/$MARK/b/c/g")" four
    is "$(files list "/tmp/$MARK" | xargs) $(files list /workspace/rel)" "/tmp/$MARK/a/f /tmp/$MARK/b/c/g rel/f"
    is "$(files dir "/tmp/$MARK" | jq -r .path | xargs) $(files dir | jq -r .path)" "/tmp/$MARK/a /tmp/$MARK/b rel"
    is "$(files stat / | jq -r '.path + .type') $(files stat /workspace | jq -r .path)" "/dir ."
    files remove "/tmp/$MARK"
    is "$(code_of stat "/tmp/$MARK") $(code_of remove "/tmp/$MARK")" "ENOENT ENOENT"
    files snapshot s.tgz
    is "$(tar -tf s.tgz | xargs)" "rel/ rel/f"
}

@test "symlinks resolve within the box, and nothing leads to the host" {
    echo secret >host-file
    open_box --workspace w
    inside "echo old >/tmp/f; ln -s /tmp/f link; ln -s /tmp dir; ln -s '$PWD/host-file' out; ln -s loop loop
        sleep $MARK >/dev/null 2>&1 & echo \$! >/tmp/pid"
    files write link <<<new
    is "$(files read dir/f) $(readlink w/link) $(files stat link | jq -c '[.path, .type, .target]')" 'new /tmp/f ["link","file","/tmp/f"]'
    is "$(files stat out | jq -r .type) $(code_of read out) $(code_of read "../../..$PWD/host-file")" "symlink ENOENT ENOENT"
    pid=$(files read /tmp/pid)
    is "$(code_of read loop) $(code_of read "/proc/$pid/root/tmp/f") $(code_of dir "/proc/$pid/cwd")" "ELOOP ELOOP ELOOP"
    is "$(code_of read /proc/self/fd/0) $(code_of write /dev/stdout)" "ENOENT ENOENT"
    files remove dir/
    is "$(files read /tmp/f) $(files dir | jq -r .name | xargs)" "new link loop out"
}

@test "special files never block, and files of /proc are read" {
    open_box --workspace w
    inside 'mkfifo /tmp/fifo'
    is "$(code_of read /tmp/fifo) $(code_of write /tmp/fifo) $(code_of read /dev/zero) $(code_of read /tmp)" "EINVAL EINVAL EINVAL EISDIR"
    is "$(files read /proc/version)" "$(</proc/version)"
    is "$(code_of read --max-bytes 5 /proc/version) $(code_of read /proc/sys/kernel/hostname)" "EFBIG EACCES"
}

@test "the box's rights hold: read-only mounts, covers and modes" {
    mkdir -p w/.git/hooks
    echo ref >w/.git/HEAD
    echo TOKEN=secret >w/.env
    open_box --workspace w --user 1000
    is "$(code_of write /usr/f) $(code_of mkdir /usr/d) $(code_of write .git/hooks/pre-commit) $(code_of remove .git/HEAD)" "EROFS EROFS EROFS EROFS"
    is "[$(files read .env)]" "[]"
    run ! files write .env <<<other
    is "$(<w/.env)" TOKEN=secret
    inside 'echo x >/tmp/closed; chmod 0 /tmp/closed'
    is "$(code_of read /tmp/closed)" EACCES
    files write /tmp/own <<<x
    is "$(inside 'stat -c %u /tmp/own')" 1000
}

@test "a write is whole or nothing and leaves no setuid bit, also where the file cannot be replaced" {
    mkdir -p w/sealed
    echo old | tee single w/f >w/sealed/f
    chmod 6755 w/f w/sealed/f
    chmod 555 w/sealed
    open_box --workspace w --volume "$PWD/single:/data/single"
    for path in f sealed/f /data/single; do
        refuses 1 "shorter than --size" files write --size 9 $path <<<new
        is "$(files read $path)" old
        files write $path <<<n
    done
    is "$(cat single w/f w/sealed/f | xargs) $(stat -c %a w/f w/sealed/f | xargs)" "n n n 755 755"
}

@test "remove refuses a tree with a volume, a cover, a pin or a repository in it, and takes nothing" {
    mkdir -p w/{app,repo/.git,linked,conf,data/volume} volume
    echo ref >w/repo/.git/HEAD
    echo TOKEN=secret | tee w/app/.env >w/conf/npm
    ln -s ../conf/npm w/linked/.npmrc
    touch w/{app,repo,linked,data}/{a,z} volume/f
    open_box --workspace w --volume "$PWD/volume:/workspace/data/volume"
    inside true
    before=$(find w volume | sort)
    for path in app app/.env repo linked data data/volume /tmp; do is "$path $(code_of remove $path)" "$path EBUSY"; done
    for path in . /workspace /; do is "$path $(code_of remove $path)" "$path EACCES"; done
    is "$(find w volume | sort)" "$before"
}

@test "what a call writes is the sandbox's own, and is not hidden from it" {
    open_box --workspace w
    files write .env <<<TOKEN=own
    is "$(inside 'cat .env') $(files read .env)" "TOKEN=own TOKEN=own"
    is "$(kern files read "$(printf '%s\n' "${FILE_OPTIONS[@]}" | grep -e --session)" w .env)" TOKEN=own
}

@test "in a project's draft, a call changes the draft and leaves the folder" {
    fresh_store
    mkdir w
    touch w/old
    open_box --project w --draft
    files write "$PWD/w/new" <<<text
    files remove old
    is "$(files list) $(inside 'cat new') $(ls w)" "new text old"
    has "$(kern draft diff w)" +text
}

@test "a sandbox that has closed is an error with no errno" {
    open_box --workspace w
    exec {REQUESTS}>&-
    wait "${STARTED[0]}"
    is "$(code_of read f)" null
    refuses 1 "reach the sandbox" files read f
}
