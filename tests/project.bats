#!/usr/bin/env bats
# --project: a folder at its own path, with what it needs from elsewhere.
# shellcheck disable=SC2016,SC2154 # for the box's shell; set by the helpers
load support/helpers
load support/repos

# venv PYTHON: in ./p, with a package that is installed as editable.
venv() {
    files p src/mine.py='NAME = "editable"'
    "$1" -m venv --without-pip p/.venv
    echo "$PWD/p/src" >"$(echo p/.venv/lib/*/site-packages)/mine.pth"
}

@test "a project is at its own path, with a scratch home, and git knows the user" {
    repo p
    files "$HOME" .config/git/ignore=$'.idea\nold/.env' notes=private
    files p .idea/x=1 .env=secret
    ln -s p link
    box --project link host sh -c 'pwd; touch made ~/scratch; git config user.name; git config user.email; git status --porcelain; ls ~ ..'
    is "$(head -n 4 <<<"$output")" "$PWD/p"$'\nA "Tester"\ntester@example.test\n?? made'
    lacks "$output" notes
    box --project p host sh -c 'test -e made && test ! -e ~/scratch'
    ended null 0
}

@test "the chain of a project and its draft does the same" {
    files p f=real
    eval "$(kern run --print-chain --project p --draft host sh -c 'echo drafted >f')"
    is "$(<p/f) $(kern draft ls p)" "real modified f"
    kern draft discard p
}

@test "a project is judged like a volume, and cannot go with a workspace" {
    refuses 1 "refused to mount $HOME" kern run --project "$HOME" host true
    refuses 1 "name a folder that exists" kern run --project absent host true
    refuses 2 "exclude each other" kern cell --project . --workspace . host
    [ ! -e absent ]
}

@test "a worktree and a submodule bring their repositories, read-only and without tokens" {
    repo lib
    repo main outside=1
    git -C main submodule -q add ../lib
    git -C main worktree add -q ../tree
    git -C main remote add origin https://u:secret@example.test/
    for dir in tree main/lib; do
        box --project $dir host sh -c 'git log --format=%s; git status --porcelain; git remote -v | grep secret
            cat ../main/outside ../outside; touch "$(git rev-parse --git-common-dir)/hooks/x"'
        is "$output" first
        has "$stderr" "Read-only file system"
    done
}

@test "a project that lies brings nothing along" {
    repo other
    git -C other worktree add -q ../tree
    files . private/bin/python3=secret private/lib/notes=secret
    chmod +x private/bin/python3
    mkdir -p p/.venv/bin
    ln -s "$PWD/private/bin/python3" p/.venv/bin/python
    files p ".venv/pyvenv.cfg=home = $PWD/private/bin" fake/HEAD=x "fake/gitdir=$PWD/p/.git" "fake/commondir=$PWD/other/.git"
    for git_dir in "$PWD/other/.git" "$PWD/other/.git/worktrees/tree" fake; do
        files p ".git=gitdir: $git_dir"
        box --project p host ls ..
        is "$output" p
    done
    has "$(field '.notes[]')" "is not used, as its home is not a Python installation"
}

@test "a venv of the system's Python is active, for programs and for every cell" {
    venv /usr/bin/python3
    box --project p host sh -c 'python -c "import mine, sys; print(mine.NAME, sys.prefix)"; echo $VIRTUAL_ENV'
    is "$(xargs <<<"$output")" "editable $PWD/p/.venv $PWD/p/.venv"
    for _ in 1 2 3 4 5; do echo '{"code":"import mine; print(mine.NAME)"}'; done | kern cell --project p host >events
    is "$(jq -j 'select(.event == "stdout") | .text' events | uniq -c | xargs)" "5 editable"
}

@test "on another image, such a venv is not used, and the verdict says why" {
    pull_images
    venv /usr/bin/python3
    box --project p "$PYTHON" python3 -c 'import sys; print(sys.prefix)'
    lacks "$output" .venv
    has "$(field '.notes[]')" "which only the image host has"
}

@test "a venv brings the Python that it links to, read-only, also by another name" {
    needs python-newest
    ln -s "$(realpath "$TOOLS/python-newest")" alias
    venv "$PWD/alias/bin/python3"
    box --project p host sh -c 'python -c "import mine, ssl, sqlite3, sys; print(mine.NAME, sys.version)"
        touch "$(dirname "$(realpath .venv/bin/python)")/x"'
    is "$output" "editable $(alias/bin/python3 -c 'import sys; print(sys.version)')"
    has "$stderr" "Read-only file system"
}

@test "node_modules' programs are on PATH, and so is the Node of the user's shell" {
    needs node-current
    files p package.json={} node_modules/.bin/tool='#!/usr/bin/env node
console.log(process.version)'
    chmod +x p/node_modules/.bin/tool
    PATH=$TOOLS/node-current/bin:$PATH box --project p host tool
    is "$output" "$("$TOOLS/node-current/bin/node" --version)"
}

# Or else /workspace/app/page, in a workspace that the host has at /workspace/app, would be another file than the code's.
@test "a file call takes the folder's own path only where the code has it there" {
    files p f=text
    is "$(kern files read --project p "$PWD/p/f")" text
    refuses 1 "outside the workspace" kern files read p "$PWD/p/f"
}
