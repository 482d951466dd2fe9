#!/usr/bin/env bats
# Drafts from a shell. python/test_draft.py has those of a sandbox, and the random edits.
# shellcheck disable=SC2016,SC2154 # for the box's shell; set by the helpers
load support/helpers
load support/repos

# drafted SCRIPT: in the draft of ./p, where it must succeed.
drafted() {
    box --project p --draft --timeout 5m host sh -ec "$1"
    ended null 0 || { echo "$stderr" >&2 && return 1; }
}

changes() {
    kern draft ls --json p | jq -r '"\(.change) \(.path)" + (if .withheld then "!" else "" end)' | xargs
}

has_no_draft() {
    ! kern draft ls --all | grep -qxF "$PWD/p"
}

@test "all that the code destroys is back after discard, uncommitted work too" {
    repo p src/a=1 docs/b=2
    files p src/a=uncommitted new=untracked .env=secret
    before=$(tree p)
    drafted 'rm -rf * .env .git; ls -A'
    is "$output" ""
    has "$stderr" "see kern draft diff $PWD/p"
    is "$(changes)" "deleted .git/! deleted docs/b deleted new deleted src/a"
    kern draft discard p
    is "$(tree p)" "$before"
    has_no_draft
    drafted 'cat src/a new'
    is "$(xargs <<<"$output") [$stderr]" "uncommitted untracked []"
    has_no_draft
}

@test "later runs go on with a draft, and see what the host changes beside it" {
    files p a=1 b=1
    box -v p:/w:draft host sh -c 'echo 2 >/w/a; : >>/w/b'
    files p b=host c=host
    box --draft -v p:/x host sh -c 'cat /x/a /x/b /x/c; echo 3 >/x/d'
    is "$(xargs <<<"$output")" "2 host host"
    is "$(changes)" "modified a created d"
    is "$(kern files read --draft p d) $(kern files list p | xargs)" "3 a b c"
    kern draft apply p d
    is "$(cat p/a p/d | xargs) $(changes)" "1 3 modified a"
    cd p
    kern draft apply
    is "$(cat a b | xargs)" "2 host"
}

@test "runs at the same time share one draft, and it cannot be applied under them" {
    mkdir p
    background kern run -v p:/w:draft --timeout 5m host sh -c 'touch /w/first; until [ -e /w/second ]; do sleep 0.05; done'
    eventually kern files read --draft p first
    refuses 1 "code is running in the draft" kern draft apply p
    box -v p:/w:draft host touch /w/second
    wait $!
    is "$(changes)" "created first created second"
}

@test "commits and stashes are applied, though the host's git has looked meanwhile" {
    repo p a=1 b=1 .env.test=KEY=
    files p .env=secret .env.test=KEY=secret
    git -C p remote add origin https://u:secret@example.test/
    drafted 'grep -r secret . || true; git status --porcelain; echo 2 >a; git add -A; git commit -qm second; git branch config
        echo 2 >b; git stash -q; git reset -q --hard; git gc -q --prune=now'
    is "$output" ""
    touch p/b
    git -C p status >/dev/null
    is "$(changes)" "modified a"
    has "$(kern draft ls p)" "git's data has changed too"
    kern draft apply p
    cd p
    git fsck --strict
    is "$(git log --format='%s %ae' config | xargs)" "second tester@example.test first tester@example.test"
    is "$(git show --name-only --format= HEAD) $(git stash show --name-only) $(git status --porcelain | xargs)" "a b M .env.test ?? .env"
    is "$(grep -l secret .env .env.test .git/config | wc -l)" 3
    lacks "$(kern draft ls --all)" "$PWD"
}

@test "the draft's git follows a commit that the host makes" {
    repo p a=1
    drafted 'touch a; git status --porcelain; echo 1 >other'
    files p a=2
    git -C p commit -qam second
    drafted 'git status --porcelain; git log -1 --format=%s'
    is "$(xargs <<<"$output")" "?? other second"
}

@test "hooks, git's config, setuid bits, symlinks out and hidden files are applied only by name" {
    repo p hooks/pre-commit=ok
    files p .env=secret
    ln -s /etc p/hosts-own
    git -C p config core.hooksPath hooks
    box --project p --draft --allow-setid host sh -ec 'echo evil | tee .git/hooks/post-commit hooks/pre-commit .env .git/objects/info/alternates
        git config core.fsmonitor evil; git init -q inner; mkdir -p bare/objects; touch bare/HEAD bare/config; echo "gitdir: ../bare" >hooks/.git
        ln -s /etc/passwd out; ln -s ../.. up; ln -s hosts-own/passwd through; ln -s hooks in; echo 1 >tool; chmod 4755 tool'
    ended null 0
    run kern draft apply p
    has "$status $output" "0 kern-draft: these stay in the draft"
    run ! grep -rs evil p/.git p/hooks p/.env
    is "$(find p -type l -o -perm -4000 -o -name config | sort | xargs) $(<p/tool)" "p/.git/config p/hosts-own p/in 1"
    is "$(changes)" "created .env! modified .git/config! created .git/hooks/post-commit! created .git/objects/info/alternates! \
created bare/config! created hooks/.git! modified hooks/pre-commit! created inner/.git/config! created out! created through! \
modified tool! created up!"
    git -C p/inner status >/dev/null
    lacks "$(kern draft diff p; kern draft diff p .env)" secret
    kern draft apply p hooks
    is "$(<p/hooks/pre-commit)" ok
    kern draft apply p hooks/pre-commit out tool
    is "$(<p/hooks/pre-commit) $(readlink p/out) $(stat -c %a p/tool)" "evil /etc/passwd 4755"
}

@test "applying a deletion leaves histories and hidden files, unless they are named" {
    repo p/a f=1
    files p b/.env=secret b/f=1
    drafted 'rm -rf a/.git/refs'
    is "$(changes)" "modified a/.git/!"
    drafted 'rm -rf *'
    kern draft apply p
    is "$(git -C p/a log --format=%s) $(<p/b/.env) $(find p -name f)" "first secret "
    kern draft apply p a/.git
    is "$(ls p)" b
}

@test "apply changes nothing if the host has changed one of the files, and lists them" {
    files p both=1 gone=1 dir/old=1 fine=1 same=1
    drafted 'for name in both gone new fine same; do echo draft >$name; done; rm -r dir'
    files p both=host new=host dir/added=host same=draft
    rm p/gone
    drafted 'sed -i s/draft/again/ both'
    before=$(tree p)
    run kern draft apply p
    is "$status $(tail -n +2 <<<"$output" | xargs)" "1 both dir/added gone new"
    is "$(tree p)" "$before"
    refuses 1 "removed or replaced dir as a whole" kern draft discard p dir/added
    kern draft discard p dir new
    kern draft apply --force p
    is "$(cat p/{both,gone,new,fine,dir/added} | xargs)" "again draft host draft host"
}

@test "a change that the host makes while the code runs is a conflict too" {
    files p f=1
    background kern run -v p:/w:draft --timeout 5m host sh -c 'echo draft >/w/f; until [ -e /w/go ]; do sleep 0.05; done'
    eventually sh -c 'kern files read --draft p f | grep -q draft'
    files p f=host
    kern files write --draft p go </dev/null
    wait $!
    run kern draft apply p
    is "$status ${lines[1]} $(<p/f)" "1   f host"
}

@test "the diff is a patch that git apply takes, and is UTF-8" {
    files p text=1 gone=1 'a "b"/é=1' tool=1 was-file=1 was-dir/f=1
    cp -a p copy
    drafted 'printf "no end" >>text; rm -r gone was-*; printf "caf\351\n" >latin; printf "\0\1" >binary; echo 2 | tee -a a*/é; chmod +x tool
        ln -s text link; : >empty; mkdir was-file; echo 1 | tee was-file/f was-dir "new é"; printf "a\r\n" >crlf'
    kern draft diff p >changes.patch
    iconv -f UTF-8 changes.patch >/dev/null
    has "$(<changes.patch)" "diff --git a/empty b/empty"
    (cd copy && git apply ../changes.patch)
    kern draft apply p
    is "$(tree copy)" "$(tree p)"
}

@test "on a terminal the diff is coloured and paged, and the code's escapes do nothing" {
    files p f=old
    drafted 'printf "new\033[2K\r.\n" >f'
    run env PAGER='sed s/^/paged:/' python3 "$SUPPORT/terminal.py" "" kern draft diff p
    has "$output" $'paged:\e[31m-old\e[m'
    has "$output" $'paged:\e[32m+new\\x1b[2K\\x0d.\e[m'
}

@test "files that the code has closed are applied, and discarded" {
    files p dir/f=1
    drafted 'mkdir new; echo 2 | tee new/f dir/f; chmod 0 new/f new dir/f; chmod 500 dir'
    kern draft apply p
    is "$(stat -c %a p/new p/dir p/dir/f | xargs)" "0 500 0"
    has_no_draft
    drafted 'mkdir -p a/b; chmod 0 a/b a'
    kern draft discard p
    has_no_draft
}

@test "a directory that was there before is moved by copying" {
    files p dir/f=1
    drafted 'python3 -c "import os; os.rename(\"dir\", \"x\")" 2>&1 | grep -q cross-device; mv dir moved'
    is "$(changes)" "deleted dir/f created moved/f"
}

@test "a draft counts against the disk cap" {
    mkdir p
    box --project p --draft --disk 4M host sh -c 'head -c 40M /dev/zero >big; sleep 60'
    ended disk_full 137
    kern draft discard p
}

@test "a draft has a format, outlasts kern image prune, and can be discarded when its folder is gone" {
    fresh_store
    mkdir p
    drafted 'echo 1 >f'
    kern image prune --all
    is "$(changes) $(cat store/drafts/*/version)" "created f 1"
    echo 2 | tee store/drafts/*/version
    refuses 1 "has format 2, which this kern does not know" kern draft ls p
    refuses 1 "has format 2" kern run --project p --draft host true
    echo 1 | tee store/drafts/*/version
    rmdir p
    refuses 1 "put the folder back there" kern draft apply p
    refuses 1 "is gone; put it back" kern draft diff p
    kern draft discard p
    is "$(ls store/drafts)" ""
}

@test "a draft of format 1 is applied whole" {
    fresh_store
    files p removed=1 replaced/old=1 kept=1
    python3 "$SUPPORT/draft1.py" "$KERN_HOME" "$PWD/p"
    is "$(changes)" "created new deleted removed created replaced/new deleted replaced/old"
    kern draft apply p
    is "$(kern files list p | xargs)" "kept new replaced/new"
}

@test "bad usage names the cause and the remedy" {
    files p dir/f=1
    refuses 1 "needs a folder" kern run --draft host true
    refuses 1 "only a directory can have a draft" kern run -v p/dir/f:/f:draft host true
    refuses 2 "cannot be read-only" kern run -v p:/w:ro,draft host true
    refuses 2 "say what to do" kern draft
    refuses 1 "has no draft" kern draft apply absent
    refuses 1 "a filesystem is mounted at" unshare -Urm sh -c 'mount -t tmpfs none p/dir && exec kern run -v p:/w:draft host true'
    drafted 'touch new'
    refuses 1 "has no change at 'typo'" kern draft apply p new typo
    refuses 1 "does not lie in" kern draft apply p ../x
    refuses 1 "but lies in $PWD/p" kern draft apply p/dir
    [ ! -e p/new ]
}
