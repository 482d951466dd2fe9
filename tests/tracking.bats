#!/usr/bin/env bats
# How kern-cell finds changed files, where that takes a real box, mounts or limits. The rest is in tests/unit/changes.c.
# shellcheck disable=SC2016,SC2153,SC2154 # code for the box; set by the helpers

load support/helpers
load support/cells

FILES='[.files[] | "\(.change) \(.path) \(.size)"] | join(", ")'

# Enough files that the second cell has them watched.
fill_workspace() {
    mkdir -p ws/many
    (cd ws/many && seq 1100 | xargs touch)
    mkfifo ws/gate
}

# rest: enough idle cells that only an event, or a file that is truly open, makes kern-cell look.
rest() {
    local idle
    idle=$(code 0)
    for _ in $(seq 30); do send "$idle"; done
    ANSWERS=$((ANSWERS + 29))
    await
}

# meanwhile COMMAND...: runs it on the host during a cell, and sets ANSWER to that cell's files.
meanwhile() {
    send "$(code 'open("gate").read()')"
    "$@" >ws/gate
    await
    ANSWER=$(tail -n 1 events | jq -r "$FILES")
}

# append FILE
append() {
    echo >>"$1"
}

# watches PID
watches() {
    cat "/proc/$1"/fdinfo/* | grep -c '^inotify wd' || true
}

has_own_namespaces() {
    [ "$(cat "/proc/$HOLDER/comm")" = sleep ]
}

# From here on, kern and "inside" have mounts, inotify limits and abstract sockets of their own.
isolate() {
    background unshare -Urmni sleep 280
    HOLDER=$!
    eventually has_own_namespaces
    mkdir bin tmp
    printf '#!/bin/sh\nexec nsenter -t %s -U -m -n -i --preserve-credentials --wd="/proc/%s/cwd" "$@"\n' \
        "$HOLDER" "$HOLDER" >bin/inside
    printf '#!/bin/sh\nTMPDIR=$PWD/tmp exec inside "%s" "$@"\n' "$(command -v kern)" >bin/kern
    chmod +x bin/*
    PATH=$PWD/bin:$PATH
}

# limit WHAT COUNT: only for the namespace that "isolate" made.
limit() {
    inside sh -c "echo $2 >/proc/sys/user/max_inotify_$1"
}

@test "a kernel's writes through mappings show, whichever cell opened the file" {
    fill_workspace
    start_cell --kernel --workspace ws host
    ask "$(code 'import ctypes, os
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
def mapped(path):
    fd = os.open(path, os.O_RDWR | os.O_CREAT)
    os.ftruncate(fd, 1)
    address = libc.mmap(None, ctypes.c_size_t(1), 3, 1, fd, ctypes.c_long(0))
    os.close(fd)
    return address
early = mapped("early")
held = open("held", "wb", 0)')" "$FILES"
    is "$ANSWER" "created early 1, created held 0"
    rest
    ask "$(code 'os.mkdir("new"); late = mapped("new/late")')" "$FILES"
    is "$ANSWER" "created new/late 1"
    ask "$(code 'for name in os.listdir("many"): open("many/" + name).close()')" "$FILES"
    is "$ANSWER" ""
    rest
    [ "$(watches "$CELL")" -gt 0 ]
    ask "$(code 'ctypes.memset(early, 1, 1); ctypes.memset(late, 1, 1); held.write(b"ab")')" "$FILES"
    is "$ANSWER" "modified early 1, modified held 2, modified new/late 1"
}

@test "code cannot hide a write behind a hard link that it removes" {
    fill_workspace
    start_cell --kernel --workspace ws host
    rest
    ask '{"argv":["sh","-c","mkdir d && ln many/7 d/l && echo x >d/l && rm -r d"]}' "$FILES"
    is "$ANSWER" "modified many/7 2"
}

@test "files are still listed after the workspace directory was replaced" {
    fill_workspace
    start_cell --kernel --workspace ws host
    rest
    for removal in "mv ws former" "rm -r ws"; do
        $removal
        mkdir ws
        touch ws/between
        ask '{"argv":["sh","-c","echo x >f"]}' "$FILES"
        is "$ANSWER" "created f 2"
    done
}

@test "what is mounted inside a watched workspace is followed" {
    fill_workspace
    mkdir ws/point elsewhere
    touch ws/point/covered ws/bound elsewhere/file
    isolate
    start_cell --kernel --workspace ws host
    rest
    meanwhile inside sh -c 'mount -t tmpfs none ws/point && echo >ws/point/f && mount --bind elsewhere/file ws/bound'
    is "$ANSWER" "modified bound 0, created point/f 1"
    rest
    meanwhile inside sh -c 'echo >>ws/point/f && echo >>elsewhere/file'
    is "$ANSWER" "modified bound 1, modified point/f 2"
    meanwhile inside umount -l ws/point
    is "$ANSWER" "created point/covered 0"
}

# A message queue stands in for a network filesystem: neither is on the list of those whose events can be trusted.
@test "a filesystem that is not known to be local is walked, and the rest stays watched" {
    fill_workspace
    mkdir ws/queues
    isolate
    start_cell --kernel --workspace ws host
    rest
    before=$(watches "$CELL")
    meanwhile inside sh -c 'mount -t mqueue none ws/queues && touch ws/queues/q'
    has "$ANSWER" "created queues/q"
    rest
    is "$(watches "$CELL")" $((before - 1))
    meanwhile inside touch ws/queues/q
    has "$ANSWER" "modified queues/q"
}

@test "a sandbox takes at most a quarter of the user's watches" {
    fill_workspace
    isolate
    for case in "4480 1102" "4352 2" "0 0"; do
        limit watches "${case% *}"
        start_cell --kernel --workspace ws host
        rest
        is "$(watches "$CELL")" "${case#* }"
        meanwhile append ws/many/1
        is "$ANSWER" "modified many/1 $(stat -c %s ws/many/1)"
        stop_cell
    done
}

@test "sandboxes together take at most a quarter of the user's instances, and the others walk" {
    fill_workspace
    isolate
    limit instances 7
    mkfifo first-requests
    kern cell --workspace ws host <first-requests >first-events 3>&- &
    first=$!
    STARTED+=("$first")
    exec 8>first-requests
    printf '{"argv":["%s"]}\n' true true false >&8
    eventually grep -q '"exit_code":1' first-events
    [ "$(watches "$first")" -gt 0 ]
    start_cell --kernel --workspace ws host
    rest
    is "$(watches "$CELL")" 0
    meanwhile append ws/many/1
    is "$ANSWER" "modified many/1 1"
}

@test "when other programs have used up the watches, kern gives its own back and misses nothing" {
    fill_workspace
    isolate
    start_cell --kernel --workspace ws host
    rest
    [ "$(watches "$CELL")" -gt 0 ]
    limit watches 1
    ask "$(code 'import os; os.makedirs("a/b"); open("a/b/f", "w").close()')" "$FILES"
    is "$ANSWER" "created a/b/f 0"
    rest
    is "$(watches "$CELL")" 0
    meanwhile append ws/a/b/f
    is "$ANSWER" "modified a/b/f 1"
}
