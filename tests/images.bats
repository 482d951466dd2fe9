#!/usr/bin/env bats
# An image and its set-up behave as they would in Docker: the home, the Entrypoint, what is kept, and the ID.
# shellcheck disable=SC2016,SC2154 # text for the shell in the box; "box" sets $stderr
load support/helpers
load support/cells

setup_file() {
    pull_images
}

# with_entrypoint WORD...: the Python image with that Entrypoint, as $IMAGE. Its layers are shared.
with_entrypoint() {
    rm -rf layout
    mkdir -p layout/blobs/sha256
    cp "$FIXTURES"/oci/{index.json,oci-layout} layout
    cp "$FIXTURES"/oci/blobs/sha256/* layout/blobs/sha256
    umoci config --image layout:python "${@/#/--config.entrypoint=}"
    IMAGE=oci:layout:python
}

@test "what a set-up puts in ~/.cache is there in a run, which can write beside it and changes nothing" {
    local setup='mkdir -p "$XDG_CACHE_HOME/tool" ~/.cache/other "$PIP_CACHE_DIR" && echo model >~/.cache/tool/a && echo 1 >~/own'
    for image in "$SMALL" host "$SMALL:app"; do
        for _ in first second; do
            box --quiet --setup "$setup" --entrypoint sh "$image" -c 'cd "$XDG_CACHE_HOME"; ls . tool | xargs; cat ~/own ~/.cache/tool/a
                echo more >>tool/a; mkdir new; echo b >tool/b; touch ~/new'
            is "$output" $'.: other tool tool: a\n1\nmodel'
            is "$(wc -l <<<"$stderr")" 1
            has "$stderr" "Read-only file system"
        done
    done
}

@test "so it is for forked calls, also after an import has written there" {
    local setup='mkdir -p ~/.cache/tool && head -c 5000000 /dev/zero >~/.cache/tool/large
        echo "import os; open(os.path.expanduser(\"~/.cache/tool/made\"), \"w\").write(\"1\")" >/usr/lib/python3/dist-packages/marks.py'
    start_cell --quiet --no-pyc-cache --preload marks --setup "$setup" "$PYTHON"
    is_forked() {
        ask "$(code 'import os; os.chdir("/root/.cache/tool"); assert sorted(os.listdir()) == ["large", "made"]; open("own", "w")')" \
            '"\(.exit_code) \(.started) \(.why_slow)"'
        [ "$ANSWER" = "0 forked null" ]
    }
    eventually is_forked
    is_forked
    stop_cell
    is "$(verdicts .exit_code | sort -u)" 0
}

@test "a volume in ~/.cache is where programs look for their caches" {
    mkdir models
    box -v "$PWD/models:/root/.cache/models" "$SMALL" sh -ec 'cd "$XDG_CACHE_HOME"; touch models/a beside'
    is "$status $(ls models)" "0 a"
}

@test "a set-up fills the home of the image's user" {
    box --setup 'echo kept >~/file' --entrypoint sh "$SMALL:app" -c 'cat ~/file /home/app/file'
    is "$output" $'kept\nkept'
    is "$(kern run --setup 'mkdir ~/.cache' host printenv HOME)" /root
}

@test "cells have the variables that the Entrypoint sets, forked or not, and after a resume" {
    with_entrypoint sh -c 'echo Welcome; export PATH="/opt/env/bin:$PATH" MODE="$MODE
ready"; exec "$@"' sh
    local show='import os; print(os.environ["PATH"][:13], repr(os.environ["MODE"]))'
    for option in --quiet --no-warm; do
        { code "$show" && code "$show" && code 'echo "$PWD $MODE"' '{"language": "sh"}'; } |
            cells --no-pyc-cache "$option" -e MODE=given "$IMAGE"
        is "$(stream stdout | uniq)" $'/opt/env/bin: \'given\\nready\'\n/workspace given\nready'
        is "$(verdicts .notes | sort -u)" "[]"
    done
    KERN_IMAGE=$IMAGE PYTHONPATH=$BATS_TEST_DIRNAME/../lib/bindings/python run -0 python3 -Bc '
import os, subprocess, kern_sandbox
with kern_sandbox.Sandbox(pyc_cache=False) as sandbox:
    sandbox.run(["true"])
    os.kill(int(subprocess.check_output(["pgrep", "-oP", str(os.getpid())])), 9)
    print([sandbox.run(["printenv", "MODE"]) for _ in range(2)][-1].stdout.split())'
    is "$output" "['ready']"
    code 'echo "[$MODE]"' '{"language": "sh"}' | cells --no-pyc-cache --no-entrypoint "$IMAGE"
    is "$(stream stdout)" "[]"
}

@test "an Entrypoint that is the image's own program is left out, and the first verdict says so" {
    with_entrypoint python3
    { code 'print(1)' && code 'print(2)'; } | cells --no-pyc-cache "$IMAGE"
    is "$(stream stdout | xargs) $(verdicts '.notes | length' | xargs)" "1 2 1 0"
    has "$(verdicts .notes)" "Entrypoint, python3, did not run the command"
}

@test "what else a set-up leaves in its directory is named" {
    mkdir given
    touch given/file
    box --setup-file given --setup 'touch model.bin given/new; mkdir -p node_modules/a; touch package.json' "$SMALL" ls /node_modules
    is "$status $output" "0 a"
    [[ $stderr =~ left\ there:\ (model.bin,\ given/new|given/new,\ model.bin)\; ]]
    jq -nc --arg image "$SMALL" --arg setup "touch a$MARK" '{open: {$image, $setup}}, {argv: ["true"]}' | cells
    has "$(verdicts .notes)" "the directory of setup is not kept, nor what it has left there: a$MARK"
}

@test "a set-up that misses a file of the workspace names setup_files" {
    mkdir work
    touch work/requirements.txt
    jq -nc --arg image "$PYTHON" '{open: {$image, workspace: "work", setup: "pip install --no-index -r requirements.txt"}}' |
        cells || true
    has "$(<events)" "it does not see requirements.txt unless that is named in setup_files"
}

@test "set-up files that have not changed are not read again, and any change is seen" {
    head -c 3000000 /dev/zero >large
    local run=(kern run --setup 'head -c 1 large >/first' --setup-file large "$SMALL" cat /first)
    for letter in a b a; do
        touch -r large before
        printf %s $letter | dd of=large conv=notrunc status=none
        touch -r before large
        is "$("${run[@]}")" $letter
    done
    is "$(ASAN_OPTIONS=detect_leaks=0 strace -f -o trace -e trace=open,openat "${run[@]}")" a
    lacks "$(<trace)" '"large"'
}

@test "the ID in kern image ls is an image, also of a derived one" {
    fresh_store
    kern pull --quiet "$SMALL" >/dev/null
    is "$(kern run "$(kern image ls | awk 'NR == 2 { print $1 }')" cat /srv/greeting)" hello
    derived=$(basename "$(kern setup --setup 'echo made >/made' "$(kern pull --quiet "$SMALL" | kern unpack)")")
    for id in "${derived:0:12}" "sha256:$derived"; do
        is "$(kern run --setup 'cp /made /copy' "$id" cat /made /copy | xargs)" "made made"
    done
    is "$(kern pull "$derived" | kern unpack)" "$KERN_HOME/images/$derived"
    refuses 1 "kern image ls shows" kern run sha256:0123456789ab true
}
