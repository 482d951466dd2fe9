#!/usr/bin/env bats
# Drafts and guards on an older kernel, whose overlay and mount calls differ.
# shellcheck disable=SC2154 # set by "box"

load ../support/helpers
load ../support/cells
load ../support/repos

export KERN_HOME=$BATS_FILE_TMPDIR/store

@test "a draft follows the host, hides its credentials, and is applied" {
    files p dir/old=1 saved=1 .env=secret
    start_cell --timeout 2m --workspace p --draft "$SMALL"
    ask "$(code 'cat saved .env; rm -r dir; mkdir dir; echo 2 >dir/new' '{"language": "sh"}')" '.deleted[]'
    is "$ANSWER" dir/old
    files . saved=3
    mv saved p
    kern files write --draft p given <<<4
    ask "$(code 'cat saved given' '{"language": "sh"}')" .exit_code
    kern draft apply p
    ask "$(code 'cat dir/*' '{"language": "sh"}')" .exit_code
    stop_cell
    is "$(stream stdout | xargs) $(kern files list p | xargs) [$(kern draft ls --all)]" "1 3 4 2 dir/new given saved []"
}

@test "what is hidden cannot be moved, and a running kernel gets new guards" {
    files p a/.env=secret
    start_cell --timeout 2m --kernel --workspace p host
    ask "$(code 'import os; open("f", "w").close(); os.rename("f", "a/f"); os.rename("a", "b")')" .error.name
    is "$ANSWER" OSError
    files p c/.env=secret
    ask "$(code 'print(os.listdir("c"), open("c/.env").read(), open("a/.env").read())')" .state_lost
    stop_cell
    is "$ANSWER $(stream stdout)" "false ['.env']  "
}
