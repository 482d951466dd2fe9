#!/usr/bin/env bats
# oci:, oci-archive:, docker-archive: and rootfs:.
# shellcheck disable=SC2154,SC2016 # bats's "run" sets variables; jq's are in single quotes
load support/helpers
load support/pulling

setup_file() {
    name_small_blobs
    export SAVED=$BATS_FILE_TMPDIR
    skopeo copy --quiet "oci:$FIXTURES/oci:small" "oci:$SAVED/layout:v1"
    skopeo copy --quiet "oci:$FIXTURES/oci:small" "oci-archive:$SAVED/oci.tar:v1"
    skopeo copy --quiet "oci:$FIXTURES/oci:small" "docker-archive:$SAVED/docker.tar:small:v1"
}

# anew COMMAND...: with an empty store, so that no earlier source's blobs can stand in.
anew() {
    KERN_HOME=$(mktemp -d) "$@"
}

# edit FILE [JQ OPTION...] FILTER
edit() {
    jq "${@:2}" "$1" >edited && mv edited "$1"
}

# As root of a user namespace, podman needs no subordinate ids and leaves no process behind.
own_podman() {
    mkdir -p podman
    unshare -Urm sh -ec 'mount --bind podman /run; mount --bind podman /dev/shm; mount --bind podman /var/lib
        XDG_RUNTIME_DIR=/run _CONTAINERS_USERNS_CONFIGURED=done exec podman --root /run/root --runroot /run/run \
            --storage-driver vfs --events-backend none --cgroup-manager cgroupfs "$@"' - "$@"
}

@test "each kind of source runs" {
    for source in "oci:$SAVED/layout" "oci-archive:$SAVED/oci.tar" "docker-archive:$SAVED/docker.tar"; do
        for tag in "" :v1; do
            anew box "$source$tag" cat /srv/greeting
            is "$status $output" "0 hello"
        done
    done
}

@test "a tag picks from a layout; with none or a wrong one, the tags are listed" {
    pulls_small "oci:$FIXTURES/oci:small"
    cannot_pull "it holds several images, so add :TAG; its tags are: " "oci:$FIXTURES/oci"
    has "$stderr" "small"
    for tag in nope latest; do
        cannot_pull "not found: it has no such tag" "oci:$FIXTURES/oci:$tag"
    done
}

@test "with no tag, latest is taken from among several" {
    cp -r "$SAVED/layout" .
    skopeo copy --quiet "oci:$FIXTURES/oci:app" oci:layout:latest
    pulls oci:layout
    is "$(recorded .config.digest)" "$(fixture_manifest app | jq -r .config.digest)"
}

@test "--platform picks from a nested index, from the layout's own, and among entries of one tag" {
    skopeo copy --quiet --all "oci:$FIXTURES/oci:multi" oci:nested:v1
    cp -r nested own
    fixture_manifest multi | jq '.manifests[].annotations = {created: "today"}' >own/index.json
    cp -r nested flat
    fixture_manifest multi | jq '.manifests[].annotations = {"org.opencontainers.image.ref.name": "v1"}' >flat/index.json
    for source in oci:nested oci:own oci:flat:v1; do
        pulls_small "$source"
        pulls --platform linux/s390x "$source"
        is "$(recorded .platform)" linux/s390x
    done
}

@test "a path may be relative, and hold spaces and colons" {
    cp -r "$SAVED/layout" "my: images"
    pulls_small "oci:my: images:v1"
    is "$(recorded .image)" "oci:$PWD/my: images:v1"
    pulls_small "oci:./my: images/"
}

@test "an archive may be compressed with gzip, zstd, xz or bzip2" {
    for tool in gzip zstd xz bzip2; do
        "$tool" -1 <"$SAVED/oci.tar" >oci
        anew pulls_small oci-archive:oci
    done
    gzip -1 <"$SAVED/docker.tar" >docker.tgz
    anew pulls_small docker-archive:docker.tgz:small:v1
}

@test "an archive may be a pipe, and is read anew each time" {
    pulls_small docker-archive:/dev/stdin < <(cat "$SAVED/docker.tar")
    cannot_pull "archive" docker-archive:/dev/stdin < <(echo other)
    anew box "oci-archive:/proc/self/fd/7" cat /srv/greeting 7< <(cat "$SAVED/oci.tar")
    is "$status $output" "0 hello"
}

@test "what podman save writes is read: each format, and several images in one archive" {
    own_podman load --quiet --input "$SAVED/docker.tar"
    skopeo copy --quiet "oci:$FIXTURES/oci:app" docker-archive:app.tar:app:v1
    own_podman load --quiet --input app.tar
    for pair in docker-archive=docker-archive oci-archive=oci-archive oci-dir=oci; do
        own_podman save --quiet --format "${pair%=*}" --output "${pair%=*}" docker.io/library/small:v1
        anew pulls_small "${pair#*=}:${pair%=*}"
        pulls "${pair#*=}:${pair%=*}:small:v1"
    done
    own_podman save --quiet --multi-image-archive --output both docker.io/library/{small,app}:v1
    box docker-archive:both:app:v1
    is "$output" "app /srv green default"
    pulls docker-archive:both:docker.io/library/small:v1
    is "$(recorded .config.digest)" "sha256:$CONFIG"
    cannot_pull "several images, so add :TAG" docker-archive:both
    cannot_pull "several images have that tag, so add :NAME:TAG" docker-archive:both:v1
}

@test "the form of Docker 25 and later is read: a layout with a manifest.json" {
    cp -r "$SAVED/layout" .
    fixture_manifest small | jq 'def file: "blobs/sha256/" + .digest[7:];
        [{Config: (.config | file), RepoTags: ["small:v1"], Layers: [.layers[] | file]}]' >layout/manifest.json
    tar -C layout -cf new.tar .
    pulls_small docker-archive:new.tar:small:v1
    anew pulls_small oci-archive:new.tar
}

@test "the form before Docker 25 is read: ID/layer.tar, which may be a link to another" {
    mkdir old old/{a,b,c}
    gunzip <"$FIXTURES/oci/blobs/sha256/$BIG" >old/b/layer.tar
    gunzip <"$FIXTURES/oci/blobs/sha256/$LITTLE" >old/c/layer.tar
    ln -s ../c/layer.tar old/a/layer.tar
    jq '.rootfs.diff_ids |= . + [.[1]]' "$FIXTURES/oci/blobs/sha256/$CONFIG" >config
    name=$(sha256sum <config | cut -c1-64).json
    mv config "old/$name"
    jq -n --arg name "$name" '[{Config: $name, RepoTags: null, Layers: ["b", "c", "a"] | map(. + "/layer.tar")}]' \
        >old/manifest.json
    tar -C old -cf old.tar a b c "$name" manifest.json
    pulls_small docker-archive:old.tar
}

@test "a source that has changed is read again, and one that has not is left closed" {
    cp "$SAVED/oci.tar" .
    cp -r "$SAVED/layout" .
    pulls oci-archive:oci.tar
    pulls oci:layout:v1
    strace -e trace=open,openat -o trace kern pull oci-archive:oci.tar
    has "$(<trace)" names/
    lacks "$(<trace)" oci.tar
    for source in oci-archive:oci.tar oci:layout:v1; do
        skopeo copy --quiet "oci:$FIXTURES/oci:app" "$source"
        box "$source"
        is "$output" "app /srv green default"
    done
}

@test "a source that is gone is not found, unless --pull is never" {
    cp "$SAVED/oci.tar" .
    pulls oci-archive:oci.tar
    rm oci.tar
    cannot_pull "not found: $PWD/oci.tar" oci-archive:oci.tar
    pulls_small --pull never oci-archive:oci.tar
}

@test "a changed blob or manifest in a layout or its archive is refused" {
    manifest=$(jq -r '.manifests[0].digest[7:]' "$SAVED/layout/index.json")
    for hex in "$BIG" "$CONFIG" "$manifest"; do
        rm -rf layout
        cp -r "$SAVED/layout" .
        flip "layout/blobs/sha256/$hex" 30
        tar -C layout -cf layout.tar .
        for source in oci:layout oci-archive:layout.tar; do
            anew cannot_pull corrupt "$source"
            has "$stderr" "sha256:$hex"
        done
    done
}

@test "a changed layer or configuration in a docker archive never runs" {
    for member in '.Layers[0]' .Config; do
        rm -rf files
        mkdir files
        tar -C files -xf "$SAVED/docker.tar"
        chmod -R u+w files
        flip "files/$(jq -r ".[0]$member" files/manifest.json)" "$([ "$member" = .Config ] && echo 30 || echo 900000)"
        tar -C files -cf changed.tar .
        box --quiet docker-archive:changed.tar true
        ended startup_failed 1
        has "$stderr" corrupt
    done
}

@test "no name in a source leads to a file outside it" {
    cp -r "$SAVED/layout" .
    edit layout/index.json '.manifests[0].digest = "sha256:../../../outside"'
    cannot_pull "a digest is sha256: and 64" oci:layout
    echo '{}' >outside
    ln -s "$PWD/outside" link
    for name in "$PWD/outside" ../outside link; do
        jq -n --arg name "$name" '[{Config: $name, Layers: []}]' >manifest.json
        tar -cf sly.tar manifest.json link
        cannot_pull "the archive lacks $name" docker-archive:sly.tar
    done
}

@test "the wrong kind of file gets a line that says what to write" {
    mkdir root
    echo text >root/file
    tar -C root -cf export.tar .
    head -c 500000 "$SAVED/docker.tar" >short.tar
    cannot_pull "for a plain root directory, write rootfs:DIR" oci:root
    cannot_pull "for a file, write oci-archive:FILE" "oci:$SAVED/oci.tar"
    cannot_pull "for a layout, write oci:DIR" "oci-archive:$SAVED/layout"
    cannot_pull "such as docker export writes, and use rootfs:DIR" docker-archive:export.tar
    cannot_pull "not a whole tar archive" docker-archive:root/file
    cannot_pull "not a whole tar archive" docker-archive:short.tar
    cannot_pull "rootfs: takes a directory" rootfs:export.tar
    for scheme in oci oci-archive docker-archive rootfs; do
        cannot_pull "not found: " "$scheme:nope"
    done
    umoci init --layout empty
    cannot_pull "it holds no image" oci:empty
    is "$(ls "$KERN_HOME/tmp")" ""
}

@test "an index over 4 MiB is refused" {
    cp -r "$SAVED/layout" .
    truncate -s 5M layout/index.json
    cannot_pull "index.json is larger than the limit of 4 MiB" oci:layout
}

@test "rootfs: runs a directory as it is, read-only, with no store" {
    mkdir root
    tar -C root -xf "$FIXTURES/oci/blobs/sha256/$BIG"
    echo mine >root/file
    before=$(find root | sort)
    box rootfs:root /bin/sh -c 'cat /file; touch /new'
    is "$status $output" "1 mine"
    has "$stderr" "Read-only file system"
    is "$(find root | sort)" "$before"
    is "$(kern pull rootfs:root | kern unpack) $(kern pull host | kern unpack)" "rootfs:$PWD/root host"
    [ ! -e "$KERN_HOME" ]
}
