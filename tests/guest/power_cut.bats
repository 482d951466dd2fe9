#!/usr/bin/env bats
# The store across a real power cut. Its disk is the only one whose writes are kept from one boot to the next.

load ../support/helpers

DISK=/mnt/kept
SETUP='seq 50000 >/made'
export KERN_HOME=$DISK/store

setup_file() {
    mkdir -p $DISK
    mountpoint -q $DISK || mount /dev/vdb $DISK
}

# make_archive NAME
make_archive() {
    rm -rf root && cp -a /srv/small root
    echo "$1" >root/name
    tar -C root -cf layer.tar .
    echo "{\"os\":\"linux\",\"architecture\":\"amd64\",\"rootfs\":{\"diff_ids\":[\"sha256:$(sha256sum <layer.tar | cut -c1-64)\"]}}" >config.json
    echo '[{"Config":"config.json","RepoTags":["'"$1"':1"],"Layers":["layer.tar"]}]' >manifest.json
    tar -cf "$DISK/$1.tar" manifest.json config.json layer.tar
}

# use NAME [WRAPPER...]
use() {
    is "$("${@:2}" kern run -q --timeout 2m --setup "$SETUP" "docker-archive:$DISK/$1.tar" sh -c 'cat /name; wc -l </made' | xargs)" "$1 50000"
}

@test "before: one image reaches the disk, and another does not" {
    make_archive synced
    make_archive unsynced
    use synced
    for note in "$KERN_HOME"/images/*/boot; do flock "$note" grep -qx synced "$note"; done
    stat -c '%n %y' "$KERN_HOME"/images/*/image.json >$DISK/synced
    sync
    use unsynced strace -f --seccomp-bpf -qq -o /dev/null -e trace=syncfs -e inject=syncfs:error=EIO
    # This commits the journal, with the new names, and leaves the files' data in memory.
    touch $DISK/commit && sync $DISK/commit
}

@test "after: the one is kept, and the other is made again" {
    [ -n "$(find "$KERN_HOME"/images/*/rootfs/made -empty)" ]
    use synced
    use unsynced
    is "$(cut -d' ' -f1 $DISK/synced | xargs stat -c '%n %y')" "$(<$DISK/synced)"
}
