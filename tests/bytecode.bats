#!/usr/bin/env bats
# The bytecode cache.
# shellcheck disable=SC2016,SC2154 # text for the shell in the box; "box" sets $stderr
load support/helpers

# Stock Python images ship no .pyc. This one is Debian's, cut down so that it compiles quickly.
setup_file() {
    pull_images
    export BARE=$BATS_FILE_TMPDIR/bare
    mkdir -p "$BARE"/{bin,usr/lib/python3/dist-packages}
    cp -a "$(kern pull --quiet "$SMALL" | kern unpack)/rootfs/bin/." "$BARE/bin"
    kern run --no-pyc-cache "$PYTHON" sh -c 'cd /usr/lib/python3.11; tar -Pch --exclude __pycache__ /usr/bin/python3 \
        $(ldd /usr/bin/python3 | grep -o "/[^ ]*") $(printf "$PWD/%s " json re collections importlib encodings/__init__.py \
        encodings/aliases.py encodings/utf_8.py lib-dynload/_json*) $(python3 -Ic "import json, py_compile, struct, sys
print(*{m.__file__ for m in sys.modules.values() if getattr(m, \"__file__\", \"\").startswith(\"$PWD/\")})")' |
        tar -C "$BARE" --skip-old-files -x 2>/dev/null
    echo 'word = "installed"' >"$BARE/usr/lib/python3/dist-packages/extra.py"
    echo 'this is no Python' >"$BARE/usr/lib/python3/dist-packages/broken.py"
}

# bare_image [SITECUSTOMIZE]: sets IMAGE and DIR, in a store of its own. The code runs in the job alone.
bare_image() {
    fresh_store
    mkdir -p top/usr/lib/python3.11
    printf 'import os, sys, time\nif sys.flags.isolated:\n    %s\n' "${1:-pass}" >top/usr/lib/python3.11/sitecustomize.py
    umoci init --layout oci
    umoci new --image oci:bare
    for layer in "$BARE" top; do
        tar -C "$layer" -cf layer.tar .
        umoci raw add-layer --image oci:bare layer.tar
    done
    IMAGE=oci:$PWD/oci:bare
    DIR=$(kern pull --quiet "$IMAGE" | kern unpack)
}

first_use() {
    kern run "$@" "$IMAGE" true
    await_store "$KERN_HOME"
}

# compiled [OPTIONS]: how many modules "import json, re, extra" has to compile from their source.
compiled() {
    kern run "$@" "$IMAGE" python3 -v -c 'import json, re, extra' 2>trace || return
    grep -c '^# code object from /.*\.py$' trace || true
}

# What the store holds besides the image itself.
cache_state() {
    find "$DIR" -maxdepth 1 -name 'bytecode*' -printf '%f\n'
}

@test "the first use compiles the standard library and installed packages, and later boxes load them" {
    bare_image
    [ "$(compiled)" -gt 10 ]
    await_store "$KERN_HOME"
    is "$(compiled) $(compiled --writable) $(compiled --user 1000)" "0 0 0"
    is "$(find "$DIR/rootfs" -name '*.pyc')" ""
}

@test "--no-pyc-cache neither builds the cache nor uses it" {
    bare_image
    first_use --no-pyc-cache
    is "$(cache_state)" ""
    first_use
    is "$(cache_state)" bytecode
    [ "$(compiled --no-pyc-cache)" -gt 10 ]
}

@test "the job runs once, holds none of the caller's pipes, and is not waited for" {
    bare_image "os.execv('/bin/sleep', ['sleep', '$MARK'])"
    # A substitution lasts until every holder of its pipe has let go.
    for _ in 1 2 3; do
        is "$(kern run "$IMAGE" echo ran 2>&1 7>&1)" ran
    done
    eventually sleepers
    is "$(sleepers | wc -l)" 1
    kill "$(sleepers)"
}

@test "a finished job is not repeated" {
    bare_image
    first_use
    local before
    before=$(stat -c '%i %z' "$DIR" "$DIR/bytecode")
    first_use
    is "$(stat -c '%i %z' "$DIR" "$DIR/bytecode")" "$before"
}

@test "the job runs in a box, without the network, volumes or variables of the run" {
    bare_image "os.execv('/bin/sleep', ['sleep', '$MARK'])"
    mkdir volume
    SECRET=hidden kern run --network host -v "$PWD/volume:/volume" -e SECRET "$IMAGE" true
    eventually sleepers
    local job
    job=/proc/$(sleepers)
    is "$(grep -E '^(CapEff|Seccomp):' "$job/status" | xargs)" "CapEff: 0000000000000000 Seccomp: 2"
    is "$(tail -n +3 "$job/net/dev" | cut -d: -f1 | xargs)" lo
    [ "$(readlink "$job/ns/net")" != "$(readlink /proc/self/ns/net)" ]
    lacks "$(<"$job/mounts")" /volume
    has "$(awk '$2 == "/"' "$job/mounts")" " ro,"
    lacks "$(tr '\0' ' ' <"$job/environ")" hidden
    kill "$(sleepers)"
}

@test "no box can change the cache" {
    bare_image
    local poison='cd /usr/lib/python3/dist-packages; echo "word = \"poisoned\"" >/tmp/extra.py
        python3 -c "import py_compile as c; c.compile(\"/tmp/extra.py\", \"__pycache__/extra.cpython-311.pyc\",
            invalidation_mode=c.PycInvalidationMode.UNCHECKED_HASH)" && cd / && python3 -c "import extra; print(extra.word)"'
    box --writable "$IMAGE" sh -c "$poison"
    is "$output" poisoned
    await_store "$KERN_HOME"
    box "$IMAGE" sh -c "$poison"
    has "$stderr" "Read-only file system"
    box --writable "$IMAGE" sh -c "$poison"
    is "$output" poisoned
    box -v "$DIR/bytecode:/cache" "$IMAGE" true
    ended startup_failed 1
    box "$IMAGE" python3 -c 'import extra; print(extra.word)'
    is "$output $(compiled)" "installed 0"
}

@test "an image's own Python can add nothing but .pyc files beside its sources" {
    bare_image "[os.write(1, b'1 %s\\0x' % name) for name in (b'/bin/sh', b'/bin/new.pyc', b'/bin/__pycache__/x.py',
        b'/new/__pycache__/x.pyc', b'/../../__pycache__/../outside.pyc', b'/link/__pycache__/x.pyc',
        b'/bin/__pycache__/' + b'x' * 300 + b'.pyc', b'/bin/__pycache__/ok.pyc', b'/bin/__pycache__/ok.pyc')]; os._exit(0)"
    ln -s "$PWD/top" "$DIR/rootfs/link"
    first_use
    is "$(cd "$DIR/bytecode" && find . ! -type d)" ./bin/__pycache__/ok.pyc
    is "$(find "$PWD" -name 'x.pyc' -o -name outside.pyc)" ""
}

@test "an image whose Python fails is not tried again, and still runs" {
    for fault in 'os._exit(1)' 'os.write(1, b"999999999999 /huge\0")'; do
        rm -rf oci
        bare_image "$fault"
        first_use
        is "$(cache_state)" bytecode.none
        [ "$(compiled)" -gt 10 ]
    done
}

@test "a job that is killed leaves no cache, and the next run starts another" {
    bare_image "os.execv('/bin/sleep', ['sleep', '$MARK'])"
    for _ in first second; do
        kern run "$IMAGE" true
        eventually sleepers
        kill -KILL "$(sleepers)"
        await_store "$KERN_HOME"
        is "$(cache_state)" ""
    done
}

@test "a job whose box cannot start is tried again once it can" {
    bare_image
    run unshare -Ur sh -c 'echo 0 >/proc/sys/user/max_user_namespaces; exec kern run "$1" true' sh "$IMAGE"
    is "$status" 1
    await_store "$KERN_HOME"
    first_use
    is "$(compiled)" 0
}

@test "a derived image gets a cache of its own" {
    bare_image
    first_use
    local command='echo "word = \"replaced\"" >/usr/lib/python3/dist-packages/extra.py'
    first_use --setup "$command"
    is "$(compiled --setup "$command")" 0
    box --setup "$command" "$IMAGE" python3 -c 'import extra; print(extra.word)'
    is "$output" replaced
}

@test "an image with no Python starts no job" {
    fresh_store
    DIR=$(kern pull --quiet "$SMALL" | kern unpack)
    kern run "$SMALL" true
    is "$(cache_state)" bytecode.none
}
