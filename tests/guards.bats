#!/usr/bin/env bats
# What a box may not see or change in a volume. python/test_guards.py has what changes while a sandbox is open.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # for the box's shell; set by the helpers
load support/helpers
load support/cells
load support/repos

# in_volume SCRIPT [OPTION...]: with ./p at /w.
in_volume() {
    box -v p:/w -w /w -e GIT_AUTHOR_NAME=x -e GIT_COMMITTER_NAME=x -e EMAIL=x@example.test "${@:2}" host sh -c "$1"
}

@test "credentials are hidden at any depth, and examples, plain settings and dependencies are not" {
    hidden=(.env .env.local a/b/.env.production packages/a/.npmrc backup/.ssh/id_rsa keys/id_ed25519 x/.config/gh/hosts.yml
        x/.cargo/credentials.toml .yarnrc.yml 'odd [name]/.netrc')
    files p "${hidden[@]/%/=_authToken=secret}" .env.example=shown .env.local.template=shown .environment=shown \
        b/.npmrc='//host/:_authToken=${shown}' c/.env/pyvenv.cfg=shown node_modules/x/.env=shown x/.cargo/config.toml=shown
    printf '\357\273\277# a comment\r\nsave-exact=shown\r\n' >p/.npmrc
    printf '_authToken=secret\n' | iconv -t UTF-16 >p/c/.npmrc
    printf 'save-exact=true\r_authToken=secret\r' >p/a/.npmrc
    in_volume 'grep -r secret .; cat c/.npmrc; grep -rl shown . | wc -l'
    is "$output" 8
    has "$(field '.notes[]')" "/w/.env, /w/.env.local, /w/.yarnrc.yml, "
    for path in "${hidden[@]}"; do refuses 1 "may hold credentials" kern files read p "$path"; done
    is "$(kern files list p | wc -l)" 8
}

@test "a volume that is half of a name hides the other half, and one that is the file itself shows it" {
    files . .cargo/credentials.toml=secret .cargo/config.toml=shown p/.env=named
    box -v .cargo:/c:ro -v p:/w -v p/.env:/w/.env host cat /c/credentials.toml /c/config.toml /w/.env
    is "$(xargs <<<"$output")" "shown named"
    lacks "$(field '.notes[]')" .env
}

@test "a socket in a volume is covered, unless it is mounted by its own name" {
    mkdir -p p/run
    listen_at p/run/agent.1
    in_volume 'test -S run/agent.1'
    ended null 1
    has "$(field '.notes[]')" "/w/run/agent.1 appears empty, as it is a socket"
    in_volume 'test -S run/agent.1' -v p/run/agent.1:/w/run/agent.1
    ended null 0
}

@test "git's config loses its tokens, and keeps the rest" {
    repo p
    repo lib
    git -C p submodule -q add ../lib
    for dir in p p/lib; do
        git -C $dir remote add mine https://user:secret@example.test/a.git
        git -C $dir config http.https://example.test/.extraheader 'AUTHORIZATION: basic secret'
    done
    git -C p config url.https://secret0123456789abcdefgh@example.test/.insteadOf short:
    git -C p config credential.helper '!f() { echo password=secret; }; f'
    git -C p remote add plain ssh://git@example.test/b.git
    git -C p config include.path ../more.inc
    printf '[http] extraHeader = secret\n# token = secret\n[a]\nb = c\n' >p/more.inc
    in_volume 'grep -r secret .; git remote get-url mine; git remote get-url plain; git config a.b; echo >>more.inc'
    is "$(xargs <<<"$output")" "https://example.test/a.git ssh://git@example.test/b.git c"
    has "$stderr" "Read-only"
    in_volume 'grep -r secret .git; touch .git/x' -v p/.git:/w/.git
    is "$status [$output]" "0 []"
    lacks "$(kern files read p .git/config)" secret
    kern files snapshot p s.tgz
    lacks "$(zcat s.tgz | tr -d '\0')" secret
}

# Tracked files with and without local secrets, and untracked ones that git does not ignore.
git_sees_no_change() {
    mkdir -p p/.b && touch p/.b/{1..400} # so that the index is read in two steps
    files p .npmrc=save-exact=true .env.test=KEY=committed a/.env=KEY=fill-in .docker/Dockerfile=FROM source=1
    : >p/.env.ci
    git -C p add -A
    git -C p commit -qm second
    "$@"
    files p a/.env=KEY=secret .env.ci=secret .env=secret 'b c/.npmrc=_auth=secret' .docker/config.json=secret
    in_volume 'grep -r secret .; git status --porcelain; git diff; cat .npmrc .env.test a/.env .docker/Dockerfile'
    is "$(xargs <<<"$output") $status" "save-exact=true KEY=committed KEY=fill-in FROM 0"
    in_volume 'echo 2 >source && git stash -qu && git stash pop -q && git add -A && git commit -qam third && ! git add -f .env' \
        -v p/.git:/w/.git
    is "$status $(git -C p show --name-only --format=%s | xargs)" "0 third source"
    is "$(cat p/a/.env p/.env | xargs)" "KEY=secret secret"
}

@test "git in the box sees no change that kern made, and cannot commit one" {
    repo p
    git_sees_no_change true
}

@test "that holds with an index of version 4, a split one, packed objects and SHA-256" {
    GIT_DEFAULT_HASH=sha256 repo p
    git_sees_no_change sh -c 'cd p && git update-index --index-version 4 --split-index && git gc -q'
}

@test "a committed file is shown with the line ends that git gave it" {
    repo p .env.test=KEY=1 '.gitattributes=* text eol=crlf'
    rm p/.env.test
    git -C p checkout -q .
    in_volume 'git status --porcelain; wc -c <.env.test'
    is "$output" 7
}

@test "where git's version cannot be had, the file is empty, and cannot be committed so" {
    repo p .env=KEY=
    id=$(git -C p rev-parse HEAD:.env)
    rm -f "p/.git/objects/${id:0:2}/${id:2}"
    files p .env=KEY=secret
    in_volume 'cat .env; git add .env' -v p/.git:/w/.git
    is "$status [$output]" "128 []"
    box -v p:/w:draft -w /w host sh -c 'cat .env; git add .env'
    is "$status [$output]" "128 []"
}

@test "a repository that the code makes around a hidden file leaves that out" {
    git_user
    files p app/.env=secret app/source=1
    in_volume 'cd app && git init -q && git add -A && git commit -qm first && git ls-files'
    is "$output" source
}

@test "git leaves a hidden file alone also with a config that the user mounts in place of kern's" {
    repo p
    files p .env=secret
    printf '[user]\nname = Mine' >config
    in_volume 'git config --system user.name; git status --porcelain; ! git add -f .env 2>/dev/null' \
        -v config:/etc/gitconfig:ro -v p/.git:/w/.git
    is "$output" Mine
    ended null 0
}

@test "every repository is protected, with all that its git would run" {
    repo lib
    repo p/a scripts/check=ok .husky/pre-commit=ok
    repo p/a/vendor/lib
    repo p/b
    git -C p/a submodule -q add ../../lib sub
    git clone -q --bare lib p/bare.git
    git -C p/a config core.hooksPath .husky/_
    git -C p/a/vendor/lib config core.hooksPath "$PWD/p/not/yet"
    ln -s ../../../a/scripts/check p/b/.git/hooks/pre-push
    in_volume 'for path in a/vendor/lib/.git/hooks/x a/sub/.git a/.git/modules/sub/hooks/x a/.husky/pre-commit not/yet/x \
        a/scripts/check bare.git/hooks/x; do (echo evil >$path) 2>/dev/null && echo $path; done
        mv a/vendor a/moved || mv b c || mv not no || rm -rf *'
    is "$output" ""
    run ! grep -r evil p
    for dir in a a/vendor/lib b bare.git; do is "$(git -C p/$dir log --format=%s)" first; done
    refuses 1 "a hook there" kern files write p a/.husky/pre-commit </dev/null
    refuses 1 "a hook there" kern files write p a/vendor/lib/.git/hooks/x </dev/null
}

@test "hooks are protected when their repository lies above the volume" {
    repo top front/hooks/pre-commit=ok
    git -C top config core.hooksPath front/hooks
    box -v top/front:/w host sh -c 'touch /w/source && echo evil >/w/hooks/pre-commit'
    has "$stderr" "Read-only"
    [ -e top/front/source ]
}

@test "files move and link freely through the directories that are held in place" {
    files p a/b/.env=secret f=1
    in_volume 'ln f a/g && python3 -c "import os; os.rename(\"f\", \"a/b/f\"); os.rename(\"a/g\", \"g\")" && ! mv a node_modules'
    ended null 0
}

@test "a failure is told of the read-only .git only where git had a part in it" {
    repo p
    run --separate-stderr kern run -v p:/w host false
    is "$stderr" ""
    run --separate-stderr kern run -v p:/w -w /w host git add .
    has "$stderr" "note: /w/.git is read-only"
}

@test "a worktree and a submodule name the repository that is not mounted" {
    repo lib
    repo main
    git -C main submodule -q add ../lib
    git -C main worktree add -q ../p
    in_volume 'git status'
    has "$(field '.notes[]')" "its repository $PWD/main/.git is not mounted"
    lacks "$(field '.notes[]')" read-only
    box -v main/lib:/w -w /w host git status
    has "$(field '.notes[]')" "its repository $PWD/main/.git/modules/lib is not mounted"
    box -v "p:$PWD/p" -v "main/.git:$PWD/main/.git:ro" -w "$PWD/p" host git status
    ended null 0
    lacks "$(field '.notes[]')" "not mounted"
}

@test "a .git that lies gets nothing out of another repository" {
    repo other .env=secret
    files p/a .env=own ".git=gitdir: $PWD/other/.git"
    files p/b .env=own .git/HEAD=x ".git/commondir=$PWD/other/.git"
    ln -s "$PWD/other/.git/index" p/b/.git/index
    in_volume 'git status; cat a/.env b/.env'
    lacks "$output$(field '.notes[]')" secret
    lacks "$(field '.notes[]')" other
}

@test "a kernel that cannot be given a new guard is replaced" {
    mkdir p bin
    # Only the process that adds the guards opens that path.
    printf '#!/bin/sh\nexec strace -f -o /dev/null -P /proc/fs -e inject=openat,open:error=EIO %q "$@"\n' "$(type -P kern)" >bin/kern
    chmod +x bin/kern
    PATH=$PWD/bin:$PATH start_cell --kernel --no-warm --timeout 2m --workspace p host
    ask "$(code 'x = 1')" .exit_code
    files p .env=secret
    ask "$(code 'print("x" in globals(), open(".env").read())')" '"\(.state_lost) \(.notes[0])"'
    stop_cell
    has "$(stream stdout)$ANSWER" "False true the kernel ended between cells, so this one ran in a new kernel: new credentials"
}

# bats test_tags=once
@test "the verdict says when the search has stopped at its limit" {
    mkdir -p p/{1..101}/{1..100}/.git
    in_volume true --timeout 5m
    has "$(field '.notes[]')" "the search of /w for credentials and repositories stopped at its limit"
}
