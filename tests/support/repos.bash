# shellcheck shell=bash
# Scratch repositories.

# Gives the test a home of its own, with a name for git.
git_user() {
    export HOME=$BATS_TEST_TMPDIR/home
    mkdir -p "$HOME"
    printf '[user]\nname = A \\"Tester\\"\nemail = tester@example.test\n[init]\ndefaultBranch = main\n[protocol "file"]\nallow = always\n' \
        >"$HOME/.gitconfig"
}

# files DIR PATH=TEXT...
files() {
    for file in "${@:2}"; do
        mkdir -p "$(dirname "$1/${file%%=*}")"
        echo "${file#*=}" >"$1/${file%%=*}"
    done
}

# repo DIR PATH=TEXT...: one commit with those files.
repo() {
    git_user
    git init -q "$1"
    files "$@"
    git -C "$1" add -A
    git -C "$1" commit -q --allow-empty -m first
}

# tree DIR: every name, mode and content in it.
tree() {
    (cd "$1" && find . -printf '%p %m %y %l\n' | sort && find . -type f -exec cksum {} + | sort)
}

listen_at() {
    python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).bind(sys.argv[1])' "$1"
}
