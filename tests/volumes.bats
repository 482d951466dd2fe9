#!/usr/bin/env bats
# Volumes, and the mounts that are refused.
# shellcheck disable=SC2016,SC2154 # for the box's shell; set by the helpers
load support/helpers

setup_file() {
    pull_images
}

# is_refused SOURCE REASON
is_refused() {
    refuses 1 "refused to mount $1" kern run -v "$1:/v:ro" "$SMALL" true
    has "$stderr" "$2"
    has "$stderr" "mount a copy"
}

@test "a volume is read and written as the caller, and :ro is not written" {
    mkdir in out
    echo data >in/f
    box -u 55 -v ./in:/in:ro -v out:/deep/out:rw "$SMALL" sh -c 'cp /in/f /deep/out/; rm /in/f'
    has "$stderr" "Read-only file system"
    is "$(cat in/f out/f | xargs) $(stat -c %u out/f)" "data data $(id -u)"
}

@test "volumes nest in any order, and may be files" {
    mkdir outer inner
    echo one >inner/f
    echo two >file
    box -v inner:/w/inner -v file:/w/inner/g -v outer:/w -v file:/etc/hosts -v file:/tmp/a/b "$SMALL" cat /w/inner/f /w/inner/g /etc/hosts /tmp/a/b
    is "$(xargs <<<"$output")" "one two two two"
}

@test "paths with spaces, commas, colons and other letters work" {
    mkdir 'a b,é' 'c:d,e'
    touch 'a b,é/x' 'c:d,e/y'
    box -v 'a b,é:/é 1' --mount 'type=bind,"source=c:d,e",target=/p:q,readonly' "$SMALL" ls '/é 1/x' /p:q/y
    ended null 0
}

@test "read-only holds on submounts, whatever their flags" {
    mkdir -p top/below
    run unshare -Urm sh -c 'mount -t tmpfs -o nosuid,nodev,noexec,noatime none top/below && touch top/below/seen &&
        kern run -v top:/v:ro "$0" sh -c "ls /v/below; touch /v/below/f"' "$SMALL"
    has "$output" seen
    has "$output" "Read-only file system"
}

@test "system directories are refused, also through a symlink" {
    for dir in / /etc /root /home /usr /var /run /proc /proc/sys /sys/kernel /dev /dev/null /dev/shm; do
        is_refused $dir "host's"
    done
    ln -s /etc innocent
    is_refused innocent "(/etc)"
}

@test "what lies below them, and a directory in /dev/shm, is allowed" {
    shared=$(mktemp -d /dev/shm/kern-test.XXXXXX)
    box -v /usr/share:/a:ro -v /etc/passwd:/b:ro -v "$shared:/c" "$SMALL" touch /c/f
    rm "$shared/f"
    rmdir "$shared"
    ended null 0
}

@test "the home, what holds it, and kern's store are refused" {
    mkdir -p users/me/.config/other users/me/project dotfiles/ssh
    ln -s "$PWD/dotfiles/ssh" users/me/.ssh
    export HOME=$PWD/users/me
    is_refused "$HOME" "your home"
    is_refused users "holds your home"
    is_refused "$HOME/.config" credentials
    is_refused dotfiles credentials
    is_refused "$KERN_HOME" "image store"
    is_refused "$KERN_HOME/images" "image store"
    is_refused "$(dirname "$KERN_HOME")" "holds"
    XDG_RUNTIME_DIR=$PWD/users/me/project is_refused users/me/project "runtime directory"
    box -v "$HOME/project:/a" -v "$HOME/.config/other:/b" "$SMALL" true
    ended null 0
}

@test "credentials are refused wherever they are" {
    for name in .ssh .aws .gnupg .kube .docker .azure .password-store .netrc .git-credentials .pypirc .npmrc .oci \
        .terraform.d .databrickscfg .boto .s3cfg .rclone.conf .config/{gh,gcloud,doctl,rclone}; do
        mkdir -p "x/$name/below"
        is_refused "x/$name/below" "$name holds credentials"
    done
}

@test "a container engine's socket is refused, and hidden inside a volume" {
    python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("docker.sock")'
    is_refused docker.sock "container engine"
    box -v .:/v "$SMALL" test -S /v/docker.sock
    ended null 1
}

@test "a directory with the host's /proc mounted in it is refused" {
    mkdir -p chroot/proc
    refuses 1 "reaches the host's kernel" unshare -Urm sh -c 'mount --rbind /proc chroot/proc && exec kern run -v chroot:/v "$0" true' "$SMALL"
}

@test "the home of a Windows around WSL is refused, and a project in it is not" {
    in_wsl() {
        KERN_CGROUP=none unshare -Urm sh -c 'mount -t tmpfs none /mnt && mkdir -p /mnt/c/Users/you/project &&
            exec kern run -v "$1:/v" "$0" true' "$SMALL" "$1"
    }
    refuses 1 "a home directory of macOS or Windows" in_wsl /mnt/c/Users/you
    in_wsl /mnt/c/Users/you/project
}

@test "kern-ns judges a volume and a root itself" {
    refuses 1 "refused to mount /etc" kern-ns --image host -v /etc:/v true
    refuses 1 "refused to mount /" kern-ns --root / true
}

@test "bad targets are refused" {
    for target in relative /a/../b / //. /dev /proc /proc/sys /sys /sys/x; do
        refuses 2 "refused target" kern run -v ".:$target" "$SMALL" true
    done
}

@test "credentials inside a volume appear empty, with a note, and a copy can take their place" {
    mkdir -p project/.aws project/.config/gh
    echo token | tee project/.npmrc project/.aws/credentials project/.config/gh/hosts.yml project/real >/dev/null
    ln -s real project/.netrc
    echo clean >cleaned
    box -v project:/w "$SMALL" sh -c 'cd /w; cat .npmrc .netrc .aws/* .config/gh/* 2>/dev/null; mv .npmrc x || rm .netrc || echo held'
    is "$output" held
    has "$(field '.notes[]')" "/w/.npmrc, /w/real appear empty"
    box -v project:/w -v cleaned:/w/.npmrc "$SMALL" cat /w/.npmrc
    is "$output $(<project/.npmrc)" "clean token"
}

@test "one box cannot move what is hidden or read-only to where the next would reach it" {
    mkdir -p plain/.config/gh linked/dot/config/gh linked/keys/a linked/meta/git
    echo token | tee plain/.config/gh/hosts linked/dot/config/gh/hosts linked/keys/a/npm >/dev/null
    ln -s dot/config linked/.config
    ln -s keys/hop linked/.npmrc
    ln -s ../keys/./a/npm linked/keys/hop
    ln -s meta/git/ linked/.git
    before=$(find plain linked | sort)
    box -v plain:/p -v linked:/l "$SMALL" sh -c 'for name in /p/.config /l/.config /l/dot /l/dot/config /l/.npmrc /l/keys \
        /l/keys/hop /l/keys/a /l/.git /l/meta; do mv $name $name.moved; rm $name; done
        touch /l/.git/hook; grep -r token /p /l; touch /p/.config/own && rm /p/.config/own && echo writable'
    is "$output" writable
    is "$(find plain linked | sort)" "$before"
}

@test "closing a directory does not carry what is hidden in it past the next box's guard" {
    mkdir -p project/.config/gh
    echo token >project/.config/gh/hosts
    # In a box's namespace, no capability reaches a file whose group is not mapped.
    [ "$(id -u)" != 0 ] || chgrp 1 project project/.config
    chmod 0 project/.config
    box -v project:/w "$SMALL" sh -c 'chmod 700 /w/.config; cat /w/.config/gh/hosts'
    ended null 1
    chmod 700 project/.config
    chmod 0 project
    box -v project:/w "$SMALL" sh -c 'chmod 700 /w; cat /w/.config/gh/hosts'
    is "$status [$output]" "1 []"
}

@test ".git is read-only unless it is named as a volume" {
    mkdir -p project/.git/hooks
    box -v project:/w "$SMALL" sh -c 'touch /w/source; touch /w/.git/hooks/pre-commit || mv /w/.git /w/moved'
    is "$status $(find project -type f)" "1 project/source"
    has "$(field '.notes[]')" "/w/.git is read-only"
    box -v project:/w -v project/.git:/w/.git "$SMALL" touch /w/.git/index
    ended null 0
}

@test "a symlink left in a volume cannot redirect a later mount" {
    mkdir work other
    ln -s /proc work/sub
    box -v work:/w -v other:/w/sub/sys "$SMALL" true
    ended startup_failed 1
    has "$stderr" "a symlink is in the way"
}

@test "a volume that holds TMPDIR shows no private workspace, even a later one" {
    mkdir -p top/tmp
    root=tmp/kern-sessions-$(id -u)
    TMPDIR=$PWD/top/tmp background kern run -v top:/v -u 55 host sh -c \
        'touch /v/started; until [ -e /v/go ]; do sleep 0.05; done; { ls -A /v/$0; mv /v/tmp /v/moved; } >/v/seen 2>&1' "$root"
    eventually test -e top/started
    mkdir "top/$root/later"
    touch top/go
    wait $! || true
    lacks "$(<top/seen)" later
    has "$(<top/seen)" busy
}
