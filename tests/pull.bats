#!/usr/bin/env bats
# kern-pull against docker-registry.
# shellcheck disable=SC2154,SC2016 # bats's "run" sets variables; jq's are in single quotes
# shellcheck disable=SC2030,SC2031 # each test is meant to have its own variables
load support/helpers
load support/pulling

setup_file() {
    name_small_blobs
    export STORAGE=$BATS_FILE_TMPDIR/storage
    file_registry OWN "$STORAGE" "validation: {disabled: true}"
    push small base
}

# push TAG NAME [SKOPEO OPTION...]: from the fixtures to this file's registry.
push() {
    skopeo copy --quiet --dest-tls-verify=false --dest-no-creds "${@:3}" "oci:$FIXTURES/oci:$1" "docker://$OWN/$2"
}

# put_manifest TAG [TYPE]: stdin becomes base:TAG.
put_manifest() {
    curl -fsS -X PUT -H "Content-Type: application/vnd.oci.image.${2:-manifest}.v1+json" --data-binary @- \
        "http://$OWN/v2/base/manifests/$1"
}

# put_blob FILE: prints its descriptor.
put_blob() {
    local digest place
    digest=sha256:$(sha256sum <"$1" | cut -d' ' -f1)
    place=$(curl -fsS -X POST -o /dev/null -w '%header{location}' "http://$OWN/v2/base/blobs/uploads/")
    curl -fsS -X PUT -H 'Content-Type: application/octet-stream' --data-binary "@$1" "$place&digest=$digest"
    echo "{\"digest\": \"$digest\", \"size\": $(stat -c %s "$1")}"
}

# stored DIGEST: the registry's file.
stored() {
    echo "$STORAGE/docker/registry/v2/blobs/sha256/${1:7:2}/${1:7}/data"
}

# Makes base:TAG, with a layer and a configuration that no other test has, and sets $layer, $config and $manifest.
push_own() {
    head -c 100000 /dev/urandom >layer
    echo "{\"note\": \"$1\"}" >config
    fixture_manifest small |
        jq --argjson layer "$(put_blob layer)" --argjson config "$(put_blob config)" \
            '.layers[1] += $layer | .config += $config' >manifest
    put_manifest "$1" <manifest
    for name in layer config manifest; do printf -v "$name" sha256:%.64s "$(sha256sum <"$name")"; done
}

@test "a pull prints one line of JSON that agrees with skopeo, and stores whole blobs" {
    run --separate-stderr kern pull "$SMALL"
    record=$output
    is "$status ${#lines[@]}" "0 1"
    has "${stderr_lines[-1]}" "pulled $SMALL:latest: 2 layers"
    is "$(recorded '[.version, .image, .digest, .platform, .layers[].digest] | join(" ")')" \
        "$(skopeo inspect --no-creds --tls-verify=false "docker://$SMALL" |
            jq -r '[1, .Name + ":latest", .Digest, .Os + "/" + .Architecture, .Layers[]] | join(" ")')"
    is "$(ls "$KERN_HOME/blobs")" "$(printf '%s\n' "$CONFIG" "$BIG" "$LITTLE" | sort)"
    blobs_are_whole
}

@test "an image is named by tag, by digest, by both, and with docker://" {
    pulls "$SMALL:app"
    digest=$(recorded .digest)
    for name in "$SMALL@$digest" "$SMALL:latest@$digest" "docker://$SMALL:app" "localhost:${SMALL#*:}:app"; do
        pulls "$name"
        is "$(recorded .digest)" "$digest"
    done
}

@test "Docker's manifests and manifest lists work like OCI's" {
    push small docker --format v2s2
    has "$(skopeo inspect --no-creds --tls-verify=false --raw "docker://$OWN/docker")" docker.distribution.manifest.v2
    pulls_small "$OWN/docker"
    push multi list --all --format v2s2
    has "$(skopeo inspect --no-creds --tls-verify=false --raw "docker://$OWN/list")" manifest.list.v2
    pulls --platform linux/s390x "$OWN/list"
    is "$(recorded .platform)" linux/s390x
}

@test "an index gives this machine's image, or the one that --platform names; both stay stored" {
    pulls_small "$REGISTRY/kern/multi"
    is "$(recorded .config.digest)" "sha256:$CONFIG"
    pulls --platform linux/s390x "$REGISTRY/kern/multi"
    is "$(recorded .platform)" linux/s390x
    pulls --pull never "$REGISTRY/kern/multi"
    is "$(recorded .config.digest)" "sha256:$CONFIG"
}

@test "an index without the platform lists what it has, less attestations" {
    cannot_pull "no image for linux/mips, only linux/s390x, linux/" --platform linux/mips "$REGISTRY/kern/multi"
    lacks "$stderr" unknown
    [ ! -e "$KERN_HOME" ]
}

@test "an image for another machine is refused before its layers are fetched, unless --platform asks for it" {
    push foreign foreign
    cannot_pull "--platform linux/s390x takes it" "$OWN/foreign"
    [ ! -e "$KERN_HOME/blobs/$BIG" ]
    pulls --platform linux/s390x "$OWN/foreign"
    echo '{"os": "windows", "architecture": "amd64"}' >config
    fixture_manifest small | jq --argjson config "$(put_blob config)" '.config += $config' | put_manifest windows
    cannot_pull "built for windows/amd64; kern runs only Linux images" "$OWN/base:windows"
}

@test "--pull missing keeps what it has, always follows the tag, and never stays in the store" {
    cannot_pull "not in the store, and --pull is never" --pull never "$OWN/moving"
    push small moving
    pulls "$OWN/moving"
    old=$record
    push app moving
    pulls --pull missing "$OWN/moving"
    is "$record" "$old"
    pulls --pull always "$OWN/moving"
    new=$record
    [ "$new" != "$old" ]
    pulls --pull never "$OWN/moving"
    is "$record" "$new"
}

@test "a stored image runs with no connection, also when its registry is gone" {
    front FRONT
    box "$FRONT/kern/small" cat /srv/greeting
    is "$status $output" "0 hello"
    requests=$(<FRONT.log)
    box "$FRONT/kern/small" cat /srv/greeting
    is "$status $output [$stderr] $(<FRONT.log)" "0 hello [] $requests"
    kill "${STARTED[0]}"
    box "$FRONT/kern/small" cat /srv/greeting
    is "$status $output [$stderr]" "0 hello []"
}

@test "images share layers: the second fetches only its manifest and configuration" {
    front FRONT
    pulls "$FRONT/kern/small"
    pulls "$FRONT/kern/small:app"
    is "$(grep -c "$BIG" FRONT.log) $(grep -c "$LITTLE" FRONT.log) $(grep -c /v2/ FRONT.log)" "1 1 6"
}

@test "a layer that occurs many times is fetched once" {
    fixture_manifest small | jq '.layers = [.layers[0, 0, 0, 0, 0, 1]]' | put_manifest repeated
    REGISTRY=$OWN front FRONT
    pulls "$FRONT/base:repeated"
    is "$(recorded '.layers | length') $(grep -c "$BIG" FRONT.log) [$(ls "$KERN_HOME/tmp")]" "6 1 []"
}

@test "a missing tag, repository or digest is not found, and creates nothing" {
    for name in "$SMALL:nope" "$REGISTRY/kern/nope" "$SMALL@sha256:$(printf %064d 0)"; do
        cannot_pull "pull $name" "$name"
        has "$stderr" "not found: $REGISTRY does not have it"
    done
    [ ! -e "$KERN_HOME" ]
}

@test "a layer that is changed, cut short, too long or missing gives one line, and nothing of it is kept" {
    push_own damaged
    data=$(stored "$layer")
    flip "$data" 5000
    cannot_pull "blob $layer is corrupt: what arrived does not match its digest" "$OWN/base:damaged"
    head -c 5000 layer >"$data"
    cannot_pull "blob $layer is corrupt" "$OWN/base:damaged"
    cat layer layer >"$data"
    cannot_pull "blob $layer is corrupt: it is longer than" "$OWN/base:damaged"
    rm "$data"
    cannot_pull "lacks blob $layer" "$OWN/base:damaged"
    is "$(find "$KERN_HOME" -name "${layer:7}*" -o -path '*/names/*')" ""
    cp layer "$data"
    pulls "$OWN/base:damaged"
    blobs_are_whole
}

@test "a corrupt blob under kern run is startup_failed, with one line" {
    push_own unrunnable
    flip "$(stored "$layer")" 5000
    box --quiet "$OWN/base:unrunnable" true
    ended startup_failed 1
    is "$(wc -l <<<"$stderr")" 1
    has "$stderr" "blob $layer is corrupt"
}

@test "a changed configuration is refused" {
    push_own config
    flip "$(stored "$config")" 3
    cannot_pull "blob $config is corrupt" "$OWN/base:config"
}

@test "a changed manifest is refused by tag, by digest and below an index" {
    push_own manifest
    jq -n --arg digest "$manifest" --argjson size "$(stat -c %s manifest)" '{schemaVersion: 2, manifests: [
        {mediaType: "application/vnd.oci.image.manifest.v1+json", digest: $digest, size: $size}]}' |
        put_manifest above index
    pulls "$OWN/base:above"
    sed -i "s/${layer:7}/$LITTLE/" "$(stored "$manifest")"
    for version in :manifest "@$manifest" :above; do
        cannot_pull "manifest $manifest is corrupt" --pull always "$OWN/base$version"
    done
}

@test "512 layers are taken, and 513 are refused before any is fetched" {
    for count in 512 513; do
        fixture_manifest small | jq ".layers = [.layers[1] + (range($count) | {})]" | put_manifest "layers$count"
    done
    cannot_pull "more than the limit of 512 layers" "$OWN/base:layers513"
    [ ! -e "$KERN_HOME" ]
    pulls "$OWN/base:layers512"
}

@test "sizes beyond the limits are refused before anything is fetched" {
    fixture_manifest small | jq '.config.size = 9000000' | put_manifest big-config
    cannot_pull "configuration is larger than the limit of 8 MiB" "$OWN/base:big-config"
    fixture_manifest small | jq '.layers[].size = 600000000000' | put_manifest big-layers
    cannot_pull "layers are larger than the limit of 1 TiB" "$OWN/base:big-layers"
    [ ! -e "$KERN_HOME" ]
}

@test "an artifact that is no image is named as what it is" {
    fixture_manifest small | jq '.config.mediaType = "application/vnd.cncf.helm.config.v1+json"' | put_manifest chart
    cannot_pull "not a container image, but application/vnd.cncf.helm" "$OWN/base:chart"
}

@test "short names mean Docker Hub, which KERN_OFFLINE refuses" {
    # In a network namespace, so that nothing would be reached if the refusal failed.
    refuses 1 "pull docker.io/library/python:3.12-slim: offline: KERN_OFFLINE forbids connecting to registry-1.docker.io:443" \
        unshare -cn kern pull python:3.12-slim
    has "$stderr" "'host'"
}

@test "a malformed reference or option is a usage error, and creates nothing" {
    for name in "" "$REGISTRY/Upper" "$SMALL:" "$SMALL:a b" "$SMALL@sha256:abc" "$REGISTRY//x" "$REGISTRY/../x" \
        127.0.0.1:99999/x "http://$SMALL" ./dir oci: "$SMALL"$'\n'more; do
        refuses 2 "malformed image reference" kern pull "$name"
    done
    refuses 2 "credentials come from docker login" kern pull "alice:sesame@$SMALL"
    lacks "$stderr" sesame
    refuses 2 "missing, always or never" kern pull --pull sometimes "$SMALL"
    refuses 2 "linux/ARCH" kern pull --platform windows/amd64 "$SMALL"
    refuses 2 "give one image" kern pull
    refuses 2 "give one image" kern pull "$SMALL" "$SMALL"
    [ ! -e "$KERN_HOME" ]
}
