#!/usr/bin/env bats
# The scripts of kern-recipes(7) on real projects. docs.bats runs the page as it is written.
# shellcheck disable=SC2016,SC2154 # Markdown; set by the helpers
load support/helpers
load support/landlock
load support/repos

SOURCE=$BATS_TEST_DIRNAME/..

# script NAME: saves that block of the page.
script() {
    sed -n "/^\`\`\`.* file=$1\$/,/^\`\`\`\$/p" "$SOURCE/man/kern-recipes.7.md" | sed '1d; $d' >"$BATS_TEST_TMPDIR/$1"
    [ -s "$BATS_TEST_TMPDIR/$1" ]
}

# mends TESTS FILE RIGHT WRONG: with that mistake committed in ./p, the agent's work reaches the folder only by apply.
mends() {
    script agent.py
    python3 -c 'import pathlib, sys; p = pathlib.Path(sys.argv[1]); p.write_text(p.read_text().replace(*sys.argv[2:]))' "p/$2" "$3" "$4"
    repo p .gitignore=$'.venv\nnode_modules\n__pycache__\n.env'
    files p .env=TOKEN=secret
    before=$(tree p)
    cd p || return
    run env PYTHONPATH="$SOURCE/lib/bindings/python" python3 -B ../agent.py "$1" "$2" "$4" "$3"
    has "$status $output" $'0 before: failed\nafter: passed'
    is "$(tree .)" "$before"
    has "$(kern draft diff)" "+++ b/$2"
    kern draft apply
    is "$(git log --format='%s %ae' -1) [$(git status --porcelain)] $(kern draft ls --all)" "Fix the tests tester@example.test [] "
    has "$(git show)" "$3"
    PATH=$PWD/.venv/bin:$PWD/node_modules/.bin:$PATH sh -c "$1"
}

@test "an agent in a real Python project, with a venv and an editable install" {
    needs real-projects
    fresh_store
    cp -r "$TOOLS/real-projects/python" p
    /usr/bin/python3 -m venv --without-pip p/.venv
    /usr/bin/python3 -m pip --python p/.venv/bin/python install -q --no-compile --no-index --find-links "$TOOLS/real-projects/wheels" \
        -e ./p pytest freezegun
    mends "pytest -q" src/itsdangerous/encoding.py 'rstrip(b"=")' 'rstrip(b"=") + b"!?"'
}

@test "an agent in a real Node project, with its node_modules" {
    needs real-projects
    fresh_store
    cp -r "$TOOLS/real-projects/node" p
    mends "tape test/*.js" index.js 'module.exports = function' 'module.export = function'
}

@test "PostgreSQL and a Flask app run in one sandbox, for the next command and for the host" {
    sed -n '/^## A WEB APP/,/^## AN/p' "$SOURCE/man/kern-recipes.7.md" >page.md
    run env KERN_IMAGE=host PYTHONPATH="$SOURCE/lib/bindings/python" PYTHONDONTWRITEBYTECODE=1 python3 "$SUPPORT/examples.py" page.md
    is "$status $output" "0 1 blocks run, 0 failures"
}

@test "the recipe for CI tests the pull request's own tree, and keeps the log's text" {
    script test-pr
    repo lib data=old
    repo base
    git -C base submodule -q add ../lib
    git -C base commit -qm submodule
    git -C base config http.extraheader secret
    git clone -q base pr
    files lib data=new
    git -C lib commit -qam new
    git -C pr update-index --cacheinfo "160000,$(git -C lib rev-parse HEAD),lib"
    files pr '.gitattributes=test_it.py export-ignore' .env.test=KEY=1 test_it.py='import unittest
class It(unittest.TestCase):
    def test(self):
        print("東京 é \033[2K\x9b##[x]", open("lib/data").read().strip(), open(".env.test").read().strip(), "secret" in open(".git/config").read())
        self.fail()'
    git -C pr add .gitattributes .env.test test_it.py
    git -C pr commit -qm pr
    cd base
    git fetch -q --no-recurse-submodules ../pr
    run bash ../test-pr FETCH_HEAD
    is "$status $(grep '^| 東京' <<<"$output")" "1 | 東京 é [2K## [x] new KEY=1 False"
    has "$output" "Ran 1 test"
    if [ "$(machine_abi)" -ge 2 ]; then
        KERN_ISOLATION=landlock run bash ../test-pr FETCH_HEAD
        is "$status $(grep '^| 東京' <<<"$output")" "1 | 東京 é [2K## [x] new KEY=1 False"
    fi
    git submodule -q deinit lib
    run bash ../test-pr FETCH_HEAD
    has "$status $output" "2 the base branch has no submodule"
}
