#!/usr/bin/env bats
# The store, and kern image.
# shellcheck disable=SC2154,SC2016,SC2030,SC2031 # "run" sets stderr; scripts for other shells; each test has its own KERN_HOME

load support/helpers
load support/layers

id_of() {
    kern image inspect --json "$1" | jq -r '.id | ltrimstr("sha256:")'
}

# listed FILTER: for each image, sorted, on one line.
listed() {
    kern image ls --json | jq -r ".[] | $1" | LC_ALL=C sort | paste -sd' '
}

# hold IMAGE [OPTIONS]: starts a box that runs until release, and then reads a file of the image.
hold() {
    mkdir shared
    background kern run --quiet --timeout 5m -v "$PWD/shared:/shared" "${@:2}" "$1" \
        sh -c 'touch /shared/up; until [ -e /shared/go ]; do sleep 0.1; done; cat /srv/greeting' >held
    HOLDER=$!
    eventually test -e shared/up
}

release() {
    touch shared/go
    wait "$HOLDER"
    is "$(<held)" hello
}

# killed_at SYSCALL N COMMAND...: SIGKILL as it makes that call for the Nth time. Fails if it ends before that.
killed_at() {
    local code=0
    strace -f -o /dev/null -e "trace=$1" -e "inject=$1:signal=KILL:when=$2" "${@:3}" >/dev/null || code=$?
    [ $code = 137 ]
}

@test "image ls: an empty store lists nothing, and is not created" {
    fresh_store
    is "$(kern image ls | xargs)" "ID PLATFORM SIZE LAYERS NAME"
    is "$(kern image ls --json)" "[]"
    is "$(kern image prune --all)" "freed 0 B"
    [ ! -e "$KERN_HOME" ]
}

@test "image ls: names, IDs and sizes, for images that are pulled, unpacked and derived" {
    fresh_store
    path=$(unpack "$SMALL")
    kern pull --quiet "$SMALL:app" >line
    kern run --setup $'true\n# \e[31m' "$SMALL" true
    kern image ls --json >list
    is "$(jq -c 'map([.names, .path != null, .base])' list)" \
        "[[[\"$SMALL:app\"],false,null],[[\"$SMALL:latest\"],true,null],[[],true,\"sha256:${path##*/}\"]]"
    is "$(jq -r '.[0].id, .[1].path' list | xargs)" "$(jq -r .config.digest line) $path"
    is "$(jq '.[1].size_bytes' list)" "$(du -sB1 "$path" | cut -f1)"
    is "$(jq '.[0].layer_bytes' list)" \
        "$(jq -r '.layers[].digest[7:]' line | (cd store/blobs && xargs du -cB1) | awk 'END { print $1 }')"
    run -0 kern image ls
    is "${#lines[@]}" 4
    [[ ${lines[2]} =~ ^$(basename "$path" | cut -c-12)\ +linux/[a-z0-9]+\ +[0-9.]+\ MiB\ +[0-9.]+\ .iB\ +$SMALL:latest$ ]]
    has "${lines[3]}" "($SMALL:latest after: true # ?[31m)"
}

@test "image inspect: by name or by ID, as text and as JSON" {
    fresh_store
    path=$(unpack "$SMALL:app")
    id=${path##*/}
    kern image inspect --json "$SMALL:app" >found
    is "$(jq -c '[.config.User, .config.WorkingDir, .config.Cmd, .in_use]' found)" '["app","/srv",["default"],false]'
    is "$(jq -c '[.digest, .layers]' found)" "$(kern pull "$SMALL:app" | jq -c '[.digest, .layers]')"
    is "$(kern image inspect --json "${id:0:4}")" "$(<found)"
    is "$(kern image inspect --json "sha256:$id")" "$(<found)"
    has "$(kern image inspect "$SMALL:app" | xargs -d'\n' | tr -s ' ')" "COLOUR=green entrypoint sh"
}

@test "image rm: takes the name, the tree and the blobs that no other image needs" {
    fresh_store
    unpack "$SMALL"
    kern pull --quiet "$SMALL:app"
    id=$(id_of "$SMALL")
    before=$(du -sB1 store | cut -f1)
    kern image rm --json "$SMALL" >report
    is "$(jq -c '[.names, .images]' report)" "[[\"$SMALL:latest\"],[\"sha256:$id\"]]"
    is "$(jq .freed_bytes report)" $((before - $(du -sB1 store | cut -f1)))
    is "$(count names blobs images tmp)" "1 3 0 0"
    is "$(kern run --pull never "$SMALL:app")" "app /srv green default"
    kern image rm "$SMALL:app"
    is "$(count names blobs images tmp)" "0 0 0 0"
}

@test "image rm: an image stays until its last name goes, or its ID is given" {
    fresh_store
    unpack "$SMALL"
    unpack "oci:$FIXTURES/oci:small"
    unpack "$REGISTRY/kern/multi"
    kern image rm "$SMALL"
    is "$(count names images)" "2 1"
    kern image rm "$(id_of "$REGISTRY/kern/multi" | cut -c-12)"
    is "$(count names blobs images)" "0 0 0"
}

@test "image rm: a name goes for every platform, also after its source has gone" {
    fresh_store
    kern pull --quiet "$REGISTRY/kern/multi"
    kern pull --quiet --platform linux/s390x "$REGISTRY/kern/multi"
    has "$(listed .platform)" linux/s390x
    stack 'file a'
    rm -r image
    kern image rm "$REGISTRY/kern/multi" oci:image:test
    is "$(count names blobs images)" "0 0 0"
}

@test "image rm: bad input gets one line, and does not stop the other images" {
    fresh_store
    unpack "$SMALL"
    refuses 2 "ls, inspect" kern image
    refuses 2 "unknown command 'frob'" kern image frob
    refuses 2 "needs an image" kern image rm
    refuses 2 "takes no image" kern image prune "$SMALL"
    refuses 2 "--all goes with prune" kern image rm --all "$SMALL"
    refuses 1 "never in the store" kern image rm host
    for word in python '' sha256: ../images "$(id_of "$SMALL" | cut -c-3)"; do
        refuses 1 "no image $word in the store" kern image rm "$word"
        refuses 1 "no image $word in the store" kern image inspect "$word"
    done
    mkdir store/images/abcd{0,1}"$(printf '0%.0s' {1..59})"
    refuses 1 "several images" kern image rm abcd
    run -1 kern image rm abcd0 python "$SMALL" abcd1
    is "$(count names images)" "0 0"
}

@test "image rm: an image in use is refused, and prune leaves it" {
    fresh_store
    unpack "$SMALL:app"
    hold "$SMALL"
    is "$(listed .in_use)" "false true"
    refuses 1 "$SMALL:latest is in use" kern image rm "$SMALL"
    is "$(kern image prune --all --json | jq -c '[.names, .in_use]')" "[[\"$SMALL:app\"],[\"sha256:$(id_of "$SMALL")\"]]"
    is "$(count names blobs images)" "1 3 1"
    release
    kern image rm "$SMALL"
    is "$(count names blobs images)" "0 0 0"
}

@test "image rm: a box from kern-ns alone holds its image too" {
    fresh_store
    background kern ns --image "$(unpack "$SMALL")" kern-exec -- sleep "$MARK"
    eventually sleepers
    refuses 1 "is in use" kern image rm "$SMALL"
}

@test "image rm: waits for the bytecode job of a run that has just ended" {
    fresh_store
    mkdir -p source/bin
    cp "$(command -v busybox)" source/bin/sh
    printf '#!/bin/sh\nsleep 3\n' >source/bin/python3
    chmod +x source/bin/python3
    ln -s sh source/bin/sleep
    tar -C source -cf layer .
    layers image image layer
    kern run --quiet oci:image:test /bin/sh -c :
    kern image rm oci:image:test
    is "$(count names blobs images tmp)" "0 0 0 0"
}

@test "image prune: removes what no name refers to, and nothing else" {
    fresh_store
    stack 'file old'
    old=$ROOT
    stack 'file new'
    kern run --quiet --setup true "$SMALL" true
    kern run --setup true host true
    kern run --quiet --setup true --entrypoint true "$SMALL:app"
    kern image rm "$SMALL:app"
    mkdir -p store/tmp/left/over
    chmod 0 store/tmp/left
    echo damaged >"store/names/$(printf '0%.0s' {1..64})"
    is "$(count names blobs images tmp)" "3 7 6 1"
    is "$(kern image prune --json | jq '.images | length')" 2
    is "$(count names blobs images tmp)" "2 5 4 0"
    [ ! -e "$old" ]
    [ -e "$ROOT/new" ]
    is "$(kern image prune)" "freed 0 B"
    kern image prune --all
    is "$(count names blobs images tmp)" "0 0 0 0"
}

@test "image prune: waits for a writer, and leaves its work alone" {
    fresh_store
    unpack "$SMALL"
    background kern run --setup "sleep $MARK; echo made >/made" "$SMALL" cat /made >made
    writer=$!
    eventually sleepers
    background kern image prune 2>said
    eventually grep -q waiting said
    kill "$(sleepers)"
    wait "$writer" $!
    is "$(<made) $(count images)" "made 2"
}

@test "store: SIGKILL at any change to it leaves only whole things" {
    fresh_store
    layers stack image 'dir d mode=555, file d/a one, symlink s d' 'file d/.wh.a, file d/b two'
    kern pull --quiet oci:image:test >line
    kills=0
    for call in mkdirat write '/^renameat2?$' unlinkat fchmod; do
        for step in 'pull --quiet oci:image:test' unpack 'image prune --all'; do
            for ((n = 1; ; n++)); do
                case $step in
                pull*) chmod -R u+w store && rm -r store ;;
                unpack) kern image prune --all >/dev/null && kern pull --quiet oci:image:test >/dev/null ;;
                esac
                survived=
                # shellcheck disable=SC2086 # several words
                killed_at "$call" $n kern $step <line || survived=1
                ROOT=$(unpack oci:image:test)/rootfs
                is "$call $n $step: $(tree) $(<"$ROOT/d/b") $(stat -c %a "$ROOT/d")" "$call $n $step: d/ d/b s two 555"
                [ -z "$survived" ] || break
                kills=$((kills + 1))
            done
        done
    done
    [ $kills -ge 40 ]
    kern image prune
    is "$(count names blobs images tmp)" "1 3 1 0"
}

@test "store: after a kill in mid-unpack, runs that start at once all succeed, and one of them unpacks" {
    fresh_store
    kern pull --quiet "$SMALL" >line
    killed_at symlinkat 50 kern unpack <line
    is "$(count images)" 0
    pids=()
    for i in 1 2 3 4; do
        background sh -c 'exec strace -f -o "$0" -e trace=symlinkat kern unpack <line' "trace.$i" >"path.$i"
        pids+=($!)
        background kern run "$SMALL" cat /srv/greeting >"out.$i"
        pids+=($!)
    done
    for pid in "${pids[@]}"; do wait "$pid"; done
    is "$(cat out.* | xargs) $(sort -u path.* | wc -l) $(count images tmp)" "hello hello hello hello 1 1 0"
    [ "$(grep -l symlinkat trace.* | wc -l)" -le 1 ]
}

@test "store: many first runs at once make one store" {
    fresh_store
    pids=()
    for i in 1 2 3 4 5 6; do
        background kern run --quiet "$SMALL" true
        pids+=($!)
    done
    for pid in "${pids[@]}"; do wait "$pid"; done
    is "$(count names blobs images tmp)" "1 3 1 0"
}

@test "store: a full disk gets one line with the remedy, and nothing half-written" {
    mkdir disk
    export KERN_HOME=$PWD/disk/store SMALL
    export -f unpack count
    # The layers fit, and the tree does not: first for its size, then for its number of files.
    for size in size=2m size=16m,nr_inodes=100; do
        run -0 unshare -Urm bash -ec 'mount -t tmpfs -o $0 tmpfs disk
            unpack "$SMALL" 2>said || echo "$? $(count images tmp)"
            mount --options-mode=ignore -o remount,size=16m,nr_inodes=2000 disk
            cat "$(unpack "$SMALL")/rootfs/srv/greeting"
            cat /dev/zero >disk/filler 2>/dev/null || kern image prune --all >/dev/null
            count names blobs images tmp' $size
        is "${lines[*]}" "1 0 0 hello 0 0 0 0"
        is "$(wc -l <said)" 1
        has "$(<said)" "No space left on device; free some space, run kern image prune"
    done
}

@test "store: it is closed to others, whatever the umask, and is closed again" {
    fresh_store
    umask 0
    mkdir -m 777 store
    unpack "$SMALL"
    is "$(stat -c %a store)" 700
    chmod 755 store
    rm -r store/tmp
    unpack "$SMALL:app"
    is "$(stat -c %a store)" 700
}

@test "store: another user's is refused" {
    fresh_store
    mkdir store
    if [ "$(id -u)" = 0 ]; then chown 1 store; else KERN_HOME=/usr/share; fi
    refuses 1 "belongs to another user" kern image ls
    refuses 1 "belongs to another user" kern pull "$SMALL"
}

@test "store: a directory with other things in it is not taken over" {
    fresh_store
    for file in notes.txt tmp/notes.txt images/cat.png; do
        install -D /dev/null "store/$file"
        before=$(find store -printf '%p %m\n')
        refuses 1 "is not a kern store" kern pull "$SMALL"
        kern image prune --all
        is "$(find store -printf '%p %m\n')" "$before"
        rm -r store
    done
    touch store
    refuses 1 "Not a directory; set KERN_HOME" kern pull "$SMALL"
}

@test "store: it is at KERN_HOME, else under XDG_DATA_HOME, else under HOME" {
    export HOME=$PWD/home XDG_DATA_HOME=$PWD/data
    has "$(KERN_HOME=relative unpack "$SMALL")" "$PWD/relative/images/"
    has "$(KERN_HOME='' unpack "$SMALL")" "$PWD/data/kern/images/"
    has "$(KERN_HOME='' XDG_DATA_HOME='' unpack "$SMALL")" "$PWD/home/.local/share/kern/images/"
}

@test "store: its path may hold spaces, commas, colons, non-ASCII and symlinks" {
    mkdir real
    ln -s real link
    for name in 'a b' a,upperdir=b a:b $'caf\xc3\xa9 \xff' 'back\slash "quoted"' link/inside; do
        export KERN_HOME=$PWD/$name
        is "$(kern run --quiet "$SMALL" cat /srv/greeting)" hello
        is "$(kern run --writable --setup 'echo made >/made' "$SMALL" sh -c 'touch /new && cat /made')" made
        is "$(kern image prune --all --json | jq '.images | length')" 2
    done
}

@test "store: an unknown format is refused, and left as it is" {
    fresh_store
    kern pull --quiet "$SMALL" >line
    echo 2 >store/version
    before=$(find store -printf '%p %C@\n')
    for command in "run $SMALL true" "pull $SMALL" unpack 'image ls' 'image prune --all'; do
        # shellcheck disable=SC2086 # several words
        refuses 1 "has format 2, which this kern does not know" kern $command <line
    done
    is "$(find store -printf '%p %C@\n')" "$before"
    kern run host true
}

@test "store: small files that a power cut left empty are written again, or can be removed" {
    fresh_store
    path=$(unpack "$SMALL")
    truncate -s 0 store/version store/names/*
    is "$(kern run --quiet "$SMALL" cat /srv/greeting) $(<store/version)" "hello 1"
    truncate -s 0 "$path/image.json"
    kern image rm "$SMALL"
    is "$(kern run --quiet "$SMALL" cat /srv/greeting)" hello
}

@test "store: one of format 1 lists and runs" {
    fresh_store
    "$SUPPORT/format1" "$KERN_HOME"
    is "$(listed '.names[0] // .setup')" "example.invalid/packed:1 example.invalid/ready:1 exit 1"
    is "$(kern image prune)" "freed 0 B"
    is "$(kern run --pull never example.invalid/ready:1)" "ready /bin"
    is "$(kern run --pull never example.invalid/packed:1)" packed
    is "$(kern run --pull never --setup 'exit 1' example.invalid/ready:1)" "derived /bin"
}
