#!/usr/bin/env bats
# kern-files, and what keeps private workspaces from other boxes.
# shellcheck disable=SC2016,SC2154 # for the box's shell; set by the helpers
load support/helpers

archive() {
    python3 -S "$SUPPORT/archives.py" <<<"$*"
}

# describe DIR: all that a snapshot keeps.
describe() {
    (cd "$1" && find . -mindepth 1 -printf '%P %y %m %T@ %l\n' -type f -exec cksum {} + | LC_ALL=C sort)
}

# The same without the times of directories, which a failed restore may touch.
contents() {
    (cd "$1" && find . -mindepth 1 -printf '%P %y %m %l\n' -type f -printf '%P %T@\n' -exec cksum {} + | LC_ALL=C sort)
}

# code_of VERB ARGS...: the name of the errno with which it fails.
code_of() {
    refuses 1 '{"message":' kern files --json-errors "$@" && jq -r .code <<<"$stderr"
}

varied_tree() {
    local long
    long=$(printf 'n%.0s' {1..200})
    mkdir -p "$1/$long/$long" "$1/empty" "$1/a/b" "$1/a.b" "$1/sealed"
    head -c 300000 /dev/urandom >"$1/$long/$long/$long"
    for name in é $'e\xcc\x81' 日本語 $'new\nline' ' -x' a/b/run sealed/f .wh.a; do echo "$name" >"$1/$name"; done
    ln -s ../../é "$1/a/b/up"
    ln -s "$long/$long" "$1/far"
    ln -s absent "$1/dangling"
    chmod 751 "$1/a/b/run"
    chmod 1777 "$1/empty"
    chmod 444 "$1/sealed/f"
    chmod 555 "$1/sealed"
    touch -h -d '2001-02-03 04:05:06.123456789' "$1/a" "$1/é" "$1/far"
}

@test "write makes parents, read gives the bytes back, and list sorts them" {
    mkdir w
    head -c 200000 /dev/urandom >data
    kern files write --size 200000 w /workspace/a/b/data <data
    kern files write -- w -empty </dev/null
    echo 1 | kern files write w ./a//x/../é
    kern files read --max-bytes 200000 w a/b/data | cmp - data
    refuses 1 "200000 bytes, more than the limit of 199999" kern files read --max-bytes 199999 w a/b/data
    refuses 1 "kern-files: read 'absent': No such file" kern files read w absent
    ln -s a w/link
    mkfifo w/fifo
    is "$(kern files list w | xargs)" "-empty a/b/data a/é"
    is "$(kern files list --json w /workspace/a/b/)" '{"path":"a/b/data","size":200000}'
    refuses 1 "No such file" kern files list w absent
    touch w/a/b/$'\e[2J\xff'
    is "$(kern files list w a/b | head -1)" 'a/b/\x1b[2J\xff'
    is "$(kern files list --json w a/b | head -1 | jq -r .path)" $'a/b/\e[2J\\xff'
}

@test "every name that is listed can be used" {
    mkdir -p w/$'d\xfc'
    for name in $'caf\xe9' 'caf\xe9' 'caf\x5cxe9' $'a\nb' 'a\x2db' $'d\xfc/é'; do printf %s "$name" | md5sum >"w/$name"; done
    for form in 'kern files list w | tr "\n" "\0"' 'kern files list --json w | jq -j ".path + \"\u0000\""'; do
        is "$(eval "$form" | xargs -0 -n 1 kern files read w | sort)" "$(find w -type f -exec cat {} + | sort)"
    done
    echo new | kern files write w 'caf\xe9'
    is "$(<w/$'caf\xe9') $(kern files list w 'd\xfc')" 'new d\xfc/é'
    is "$(kern cell host <<<'{"code":"open(b\"caf\\xe9\", \"w\")"}' | jq -r '.files[]?.path')" 'caf\xe9'
}

@test "a write replaces a file whole and keeps its mode, or changes nothing" {
    mkdir w
    echo old >w/f
    ln w/f twin
    chmod 4750 w/f
    before=$(contents w)
    refuses 1 "shorter than --size 5" kern files write --size 5 w f <<<new
    refuses 1 "longer than --size 3" kern files write --size 3 w deep/er/f </dev/zero
    refuses 1 "no byte came on --confirm-fd 4" kern files write --confirm-fd 4 w f <<<new 4</dev/null
    refuses 1 "File too large" prlimit --fsize=1000 kern files write w f </dev/zero
    refuses 1 "too long" kern files write w "deep/$(printf 'n%.0s' {1..256})" <<<new
    mkfifo input
    kern files write w deep/f <input 3>&- &
    exec {feed}>input
    head -c 200000 /dev/zero >&"$feed"
    kill -9 $!
    wait $! || true
    is "$(contents w)" "$before"
    kern files write --confirm-fd 4 w f <<<new 4<<<y
    is "$(stat -c %a w/f) $(cat w/f twin | xargs)" "750 new old"
}

# bats test_tags=once
@test "a filesystem with no unnamed files is written to as well" {
    mkdir w
    strace -o trace -P "$PWD/w" -e trace=openat kern files write --allow-protected w probe </dev/null
    no_tmpfile=(strace -o trace -P "$PWD/w" -e "inject=openat:error=EOPNOTSUPP:when=$(grep -n O_TMPFILE trace | cut -d: -f1)")
    refuses 1 shorter "${no_tmpfile[@]}" kern files write --allow-protected --size 9 w f <<<new
    "${no_tmpfile[@]}" kern files write --allow-protected w d/f <<<new
    has "$(grep O_TMPFILE trace)" INJECTED
    is "$(find w -type f | sort | xargs) $(cat w/d/f)" "w/d/f w/probe new"
}

@test "paths that lead out, symlinks and special files are refused without blocking" {
    mkdir -p w/dir out
    echo secret >out/f
    ln -s ../out w/link
    ln -s ../out/f w/last
    ln -s dir w/inside
    ln -s ../out/new w/dangling
    mkfifo w/fifo
    before=$(contents .)
    while IFS='|' read -r path part; do
        refuses 1 "$part" kern files read w "$path"
        refuses 1 "$part" kern files write w "$path" </dev/null
    done <<END
../out/f|leads out
dir/../../out/f|leads out
/workspace/../out/f|leads out
$PWD/out/f|outside the workspace
/workspacex/f|outside the workspace
link/f|symlink
last|symlink
inside/f|symlink
dangling|symlink
fifo|not a regular file
fifo/f|Not a directory
dir|a directory
|a directory
END
    refuses 1 "names a directory" kern files write w new/ </dev/null
    refuses 1 symlink kern files list w link
    refuses 1 "leads out" kern files list w ..
    refuses 1 "your home" kern files list "$HOME"
    is "$(contents . | grep -v separate-stderr)" "$before"
}

@test "stat and dir describe entries of every kind, and only stat follows a symlink" {
    mkdir -p w/d/sub
    printf abc >w/d/f
    chmod 640 w/d/f
    touch -d @1000000000.25 w/d/f
    touch -d @-1.25 w/d/$'caf\xe9'
    mkfifo w/d/fifo
    ln -s f w/d/link
    ln -s /workspace/d/link w/far
    ln -s absent w/d/dangling
    ln -s loop w/loop
    ln -s /etc/passwd w/out
    is "$(kern files stat w /workspace/d/f)" \
        '{"path":"d/f","name":"f","type":"file","size":3,"mode":416,"mtime":1000000000.250000000,"target":null}'
    is "$(kern files stat w far | jq -c '[.path, .type, .size, .target]')" '["far","file",3,"/workspace/d/link"]'
    is "$(kern files stat w d/dangling | jq -c '[.type, .target]')" '["symlink","absent"]'
    is "$(kern files stat w 'd/caf\xe9' | jq -r '"\(.name) \(.mtime == -1.25)"')" 'caf\xe9 true'
    is "$(kern files stat w '' | jq -r '.path + .type')" .dir
    is "$(kern files dir w d | jq -j '"\(.path):\(.type) "')" \
        'd/caf\xe9:file d/dangling:symlink d/f:file d/fifo:other d/link:symlink d/sub:dir '
    is "$(kern files dir w | jq -r .name | xargs) [$(kern files dir w d/sub)]" "d far loop out []"
    is "$(code_of stat w loop) $(code_of stat w out)" "ELOOP EACCES"
}

@test "mkdir makes parents, and remove takes a file, a tree or a symlink but not its target" {
    mkdir w out
    touch out/kept
    kern files mkdir w a/b/c
    kern files mkdir w /workspace/a/b/
    touch w/f w/a/b/c/g
    ln -s ../out w/link
    ln -s ../../out w/a/link
    chmod 500 w/a/b/c
    for path in '' . /workspace a/..; do refuses 1 "the workspace itself" kern files remove w "$path"; done
    refuses 1 "ends in" kern files remove w a/b/..
    is "$(code_of remove w link/kept) $(code_of mkdir w link/new) $(code_of remove w ../out)" "ELOOP ELOOP EACCES"
    for path in f link/ a; do kern files remove w $path; done
    is "$(find w out | sort | xargs)" "out out/kept w"
}

@test "remove leaves a tree whole if it holds anything guarded, and stat and dir keep to the guards" {
    mkdir -p w/app/deep/.ssh w/repo/.git/hooks w/linked w/conf
    echo secret | tee w/app/deep/.ssh/id >w/conf/npm
    echo ref >w/repo/.git/HEAD
    ln -s ../conf/npm w/linked/.npmrc
    ln -s app/deep/.ssh/id w/peek
    touch w/{app,repo,linked}/{a,z}
    before=$(contents w)
    for path in app app/deep/.ssh app/deep/.ssh/id repo repo/.git/HEAD linked linked/.npmrc conf; do
        is "$path $(code_of remove w $path)" "$path EACCES"
    done
    is "$(code_of mkdir w repo/.git/hooks/x) $(code_of mkdir w app/.git) $(code_of dir w app/deep/.ssh)" "EACCES EACCES EACCES"
    is "$(code_of stat w conf/npm) $(code_of stat w peek) [$(kern files dir w app/deep)]" "EACCES EACCES []"
    is "$(contents w)" "$before"
    kern files remove --allow-protected w app
    [ ! -e w/app ]
}

@test "remove refuses a tree that holds a mount" {
    mkdir -p w/tree/mount other
    touch w/tree/{a,z} other/kept
    refuses 1 '"code":"EBUSY"' unshare --map-root-user --mount sh -c \
        'mount --bind other w/tree/mount && kern files remove --json-errors w tree'
    is "$(find w other -type f | sort | xargs)" "other/kept w/tree/a w/tree/z"
}

@test "mkdir and remove in a draft leave the folder, and applying them spares what was hidden" {
    fresh_store
    mkdir -p w/app
    echo TOKEN=secret >w/app/.env
    touch w/app/f
    kern files remove --draft w app
    kern files mkdir --draft w new
    is "$(kern files dir --draft w | jq -r .path) $(find w -type f | sort | xargs)" "new w/app/.env w/app/f"
    kern draft apply w
    is "$(find w -type f)" w/app/.env
}

@test "--json-errors gives each failure its errno, or none" {
    mkdir -p w/d
    echo text >w/f
    mkfifo w/fifo
    ln -s f w/link
    refuses 1 '' kern files read --json-errors w absent
    is "$stderr" '{"message":"read '\''absent'\'': No such file or directory","errno":2,"code":"ENOENT"}'
    while read -r code words; do
        # shellcheck disable=SC2086 # a list
        is "$words: $(code_of $words <<<'{"old_string":"other","new_string":""}')" "$words: $code"
    done <<END
ENOENT stat w absent
ENOENT dir w absent
ENOENT list w absent
ENOENT remove w absent
ENOENT edit w absent
ENOENT list absent
ENOENT restore w absent.tgz
EISDIR read w d
EISDIR write w d
EISDIR write w new/
ENOTDIR write w f/g
ENOTDIR dir w f
ENOTDIR mkdir w f/g
EEXIST mkdir w f
EACCES read w ../f
EACCES write w /etc/f
EFBIG read --max-bytes 1 w f
EFBIG snapshot --max-size 1 w s.tgz
ELOOP read w link
EINVAL read w fifo
ENAMETOOLONG mkdir w $(printf 'n%.0s' {1..256})
null edit w f
null write --size 1 w new
null read --box absent.sock w f
END
    for options in ro:EROFS size=4k:ENOSPC; do
        refuses 1 "\"code\":\"${options#*:}\"" unshare --map-root-user --mount sh -c \
            "mount -t tmpfs -o ${options%:*} none w/d && kern files write --json-errors w d/f </dev/zero"
    done
    refuses 2 '"errno":null,"code":null}' kern files read --max-bytes x --json-errors w f
    run --separate-stderr kern files snapshot --json-errors w s.tgz
    has "$status $stderr" "0 kern-files: left out fifo"
}

@test "bad usage exits 2" {
    refuses 2 "say what to do" kern files
    refuses 2 "unknown command 'cat'" kern files cat . f
    refuses 2 "read WORKSPACE PATH" kern files read .
    refuses 2 "list WORKSPACE [SUBDIR]" kern files list . a b
    refuses 2 "--size does not go with read" kern files read --size 1 . f
    refuses 2 "--max-bytes '-1'" kern files read --max-bytes -1 . f
    refuses 1 "open the workspace absent" kern files list absent
}

@test "what is kept from a box is kept from kern-files, unless --allow-protected" {
    mkdir -p w/.ssh w/.config/gh w/.git/hooks w/conf w/sub r
    for name in .ssh/id .config/gh/hosts conf/npm; do echo secret >w/$name; done
    ln -s conf/npm w/.npmrc
    echo ref >w/.git/HEAD
    for path in .ssh/id .SSH/id /workspace/sub/../.ssh/id .config/gh/hosts conf/npm; do
        refuses 1 "may hold credentials" kern files read w $path
        refuses 1 --allow-protected kern files write w $path </dev/null
    done
    refuses 1 "holds a symlink" kern files read w .npmrc
    refuses 1 "holds a symlink" kern files write w .npmrc </dev/null
    refuses 1 "may hold credentials" kern files list w .ssh
    refuses 1 "a hook there" kern files write w .git/hooks/pre-commit </dev/null
    refuses 1 "a hook there" kern files write r .git </dev/null
    is "$(kern files read w .git/HEAD)" ref
    for path in sub/.npmrc .gitignore .config/other; do kern files write w $path </dev/null; done
    is "$(kern files list w | xargs)" ".config/other .git/HEAD .gitignore sub/.npmrc"
    run kern files snapshot w s.tgz
    has "$status $output" "0 kern-files: left out"
    lacks "$(zcat s.tgz | tr -d '\0')" secret
    kern files restore r s.tgz
    is "$(cat r/.git/HEAD)" ref

    archive bad.tgz f:.git/hooks/pre-commit:evil f:.ssh/id:evil f:conf/npm:evil f:fine
    run kern files restore w bad.tgz
    is "$status $output" "0 kern-files: left out .git/hooks/pre-commit (the workspace's .git is read-only), and 2 more"
    run ! grep -r evil w
    [ -e w/fine ]

    is "$(kern files read --allow-protected w .ssh/id)" secret
    kern files write --allow-protected w .git/HEAD <<<other
    kern files snapshot --allow-protected w s.tgz
    kern files restore --allow-protected r s.tgz
    is "$(describe r)" "$(describe w)"
}

@test "a snapshot keeps modes, mtimes, names and symlinks, for restore and for GNU tar" {
    mkdir w ours theirs
    varied_tree w
    LC_ALL=C kern files snapshot w s.tgz
    run tar -xpzf s.tgz -C theirs
    is "$status [$output]" "0 []"
    is "$(describe theirs)" "$(describe w)"
    touch w/$'latin\xe9'
    kern files snapshot w s.tgz
    for _ in fresh again; do
        (umask 077 && kern files restore ours s.tgz)
        is "$(describe ours)" "$(describe w)"
    done
    kern files snapshot ours same.tgz
    cmp s.tgz same.tgz
}

@test "restore reads what GNU tar writes" {
    mkdir w
    varied_tree w
    ln w/é w/a/hard
    truncate -s 3M w/sparse
    for options in "--format=posix --gzip --sparse" "--format=posix" "--format=gnu --gzip --sparse"; do
        [[ $options != *gnu* ]] || find w -exec touch -h -d @1000000000 {} +
        # shellcheck disable=SC2086 # several
        tar $options -cf s.tar -C w .
        target=$(mktemp -d -p .)
        kern files restore "$target" s.tar
        is "$(describe "$target")" "$(describe w)"
        [ "$target/é" -ef "$target/a/hard" ]
    done
}

@test "the snapshot format stays as it is" {
    mkdir -p w/d r
    echo one >w/d/é
    echo two >w/d.txt
    ln -s d/é w/link
    chmod 750 w/d
    chmod 640 w/d/é w/d.txt
    touch -h -d @1700000000.25 w/d/é w/d.txt w/link w/d
    kern files restore r "$SUPPORT/snapshot1.tar.gz"
    is "$(describe r)" "$(describe w)"
    kern files snapshot w s.tgz
    is "$(tar --full-time -tvzf s.tgz)" "$(tar --full-time -tvzf "$SUPPORT/snapshot1.tar.gz")"
    is "$(head -c 8 s.tgz | od -An -tx1 | xargs)" "1f 8b 08 00 00 00 00 00"
}

@test "a snapshot says what it leaves out, and a failed one keeps the old" {
    mkdir -p w/d
    head -c 100000 /dev/urandom >w/f
    ln -s /etc/passwd w/out
    ln -s /workspace/f w/d/in
    mkfifo w/pipe
    for _ in first second; do
        run kern files snapshot w w/s.tgz
        is "$status $output" "0 kern-files: left out out (a symlink that may lead out), and 1 more"
    done
    is "$(tar -tvzf w/s.tgz | cut -c49- | xargs)" "d/ d/in -> ../f f"
    before=$(contents w)
    refuses 1 "File too large" prlimit --fsize=20000 kern files snapshot w w/s.tgz
    refuses 1 "--max-size raises" kern files snapshot --max-size 99999 w w/s.tgz
    for dest in w/out w/pipe w/d w/d/; do refuses 1 "other than a regular file" kern files snapshot w $dest; done
    is "$(contents w)" "$before"
    truncate -s 17G w/holes
    refuses 1 "more than 16 GiB" kern files snapshot w s.tgz
    [ ! -e s.tgz ]
}

@test "an unreadable directory fails a snapshot, and a list after the rest" {
    mkdir -p w/closed
    touch w/f w/closed/g
    chmod 0 w/closed
    powerless=(env)
    [ "$(id -u)" != 0 ] || powerless=(setpriv --bounding-set=-all --inh-caps=-all)
    refuses 1 "read closed: Permission denied" "${powerless[@]}" kern files snapshot w s.tgz
    run --separate-stderr "${powerless[@]}" kern files list w
    is "$status $output $stderr" "1 f kern-files: the list is incomplete: read closed: Permission denied"
}

@test "restore replaces what collides, writes through no symlink, and leaves other files" {
    mkdir -p w/empty w/d out
    echo old | tee w/f w/other w/d/other w/was-file >out/f
    ln -s ../out w/dir-link
    ln -s ../out/f w/file-link
    archive s.tgz f:f:first f:f:new f:d/n:new f:empty:new d:was-file d:dir-link f:dir-link/f:new f:file-link:new
    kern files restore w s.tgz
    is "$(cd w && grep -r . | LC_ALL=C sort | xargs)" \
        "d/n:new d/other:old dir-link/f:new empty:new f:new file-link:new other:old"
    is "$(cat out/f) $(stat -c %a w/f w/was-file | xargs)" "old 755 755"
}

@test "a bad archive, or one that does not fit, changes nothing" {
    mkdir -p w/full w/empty w/sealed out
    echo old | tee w/f w/full/f w/sealed/f >w/plain
    chmod 555 w/sealed
    ln -s ../out w/link
    before=$(contents w)
    cat >cases <<END
leads out|f:../out/f
absolute|f:$PWD/out/f
beneath l|s:l:full f:l/f
both as a directory|f:l/f s:l:full
no earlier file|h:l:../out/f
no earlier file|h:l:plain
--max-size raises|f:big:$(printf 'n%.0s' {1..95})
with files in it|f:full
symlink|f:link/f
Not a directory|f:plain/f
END
    awk -F'|' '{ print NR ".tgz f:f:new f:new/deep/f f:empty f:sealed/f:new " $2 }' cases | python3 -S "$SUPPORT/archives.py"
    while IFS='|' read -r part _; do
        refuses 1 "$part" kern files restore --max-size 100 w $((++number)).tgz
    done <cases
    is "$(contents w)" "$before"
    is "$(ls -A out)" ""
}

@test "restore leaves out what a snapshot would, says so, and brings the rest" {
    mkdir -p project w odd out
    echo code >project/main.py
    python3 -m venv --without-pip project/.venv
    tar -czf project.tgz -C project .
    run -0 kern files restore w project.tgz
    has "$output" "left out .venv/bin/python3 (a symlink that may lead out)"
    is "$(<w/main.py) $(find w -lname '/*')" "code "
    [ -f w/.venv/pyvenv.cfg ]
    echo 'odd.tgz s:l:../out f:l/f s:dot:. s:up:dot/.. p:pipe c:null h:again:pipe f:f' | python3 -S "$SUPPORT/archives.py"
    run -0 kern files restore odd odd.tgz
    has "$output" "left out l (a symlink that may lead out), and 4 more"
    is "$(find odd out -mindepth 1 -printf '%p:%y\n' | sort | xargs)" "odd/dot:l odd/f:f odd/l/f:f odd/l:d"
}

@test "a tar from macOS restores as a clean one does, and a snapshot keeps such files" {
    mkdir -p mac/d w again
    printf '\0\5\26\7\0\2\0\0Mac OS X        ' | tee mac/._a.csv mac/._d >mac/._.
    echo data | tee mac/a.csv mac/d/b >mac/._notes
    tar -czf mac.tgz --owner=someone:501 -C mac ._. ._a.csv a.csv ._d d ._notes
    is "$(kern files restore w mac.tgz 2>&1)$(kern files list w | xargs)" "._notes a.csv d/b"
    kern files snapshot mac mac.tgz
    kern files restore again mac.tgz
    diff -r mac again
}

@test "a damaged archive changes nothing" {
    mkdir w source
    head -c 100000 /dev/urandom >source/f
    kern files snapshot source good.tgz
    head -c 50000 good.tgz >cut.tgz
    cp good.tgz flipped.tgz
    printf 'flipped!' | dd of=flipped.tgz bs=1 seek=50000 conv=notrunc status=none
    tar -cf - -C source f | head -c 100500 >cut.tar
    : >empty
    seq 1000 >text
    mkfifo fifo
    for source in cut.tgz flipped.tgz cut.tar empty text fifo absent source; do
        refuses 1 "restore $source: " kern files restore w $source
    done
    is "$(ls -A w)" ""
}

# bats test_tags=once
@test "a restore that is stopped leaves all or nothing, and a killed one is swept" {
    mkdir w
    archive s.tgz f:a f:b f:c
    run ! strace -o trace -e inject=ftruncate:signal=TERM:when=1 kern files restore w s.tgz
    is "$(ls -A w)" ""
    run ! strace -o trace -e inject=ftruncate:signal=KILL:when=2 kern files restore w s.tgz
    has "$(ls -A w)" .kern-restore-
    run ! strace -o trace -e inject=/^rename:signal=TERM:when=1 kern files restore w s.tgz
    is "$(find w -mindepth 1 | sort | xargs)" "w/a w/b w/c"
}

# Since Linux 6.13, most filesystems stamp a change more finely once the old stamp has been read. ramfs does not.
# bats test_tags=once
@test "the tracker sees a rewrite within one tick of a coarse clock" {
    mkdir coarse
    run unshare -Urm sh -c 'mount -t ramfs none coarse && TMPDIR=$PWD/coarse unit'
    has "$(grep '^ok' <<<"$output")" a_rewrite_of_the_same_size
}

@test "a box that swaps directories and files for symlinks never leads kern-files out" {
    mkdir -p w/d out copy
    echo secret >out/f
    touch out/only-outside
    echo inside | tee w/d/f >w/g
    ln -s "$PWD/out" w/d-link
    ln -s "$PWD/out/f" w/g-link
    archive s.tgz d:e f:d/f:inside f:d/restored
    before=$(describe out)
    background kern run --timeout 280 -v w:/w -w /w host python3 -c '
import ctypes, time
swap = ctypes.CDLL(None).renameat2
open("started", "w").close()
while True:
    for name in b"d", b"g":
        swap(-100, name, -100, name + b"-link", 2)
    time.sleep(0.00005)'
    eventually test -e w/started
    # Until each outcome has been seen, or the race was never run.
    # shellcheck disable=SC2094 # it reads what earlier rounds wrote
    for ((round = 0; round < 2000; round++)); do
        kern files read w d/f || true
        kern files read w g || true
        kern files list w || true
        kern files write w d/f <<<inside || true
        kern files write w d/sub/new <<<inside || true
        if ((round % 5 == 0)); then
            ! kern files snapshot w live.tgz || kern files restore "$(mktemp -d -p copy)" live.tgz || echo unrestorable
            kern files restore w s.tgz || true
        fi
        ((round < 30)) || ! grep -q inside log || ! grep -q "holds a symlink" log || break
    done >>log 2>&1
    ((round < 2000))
    run ! grep -rE 'secret|only-outside|unrestorable' log copy
    is "$(find copy -name only-outside)" ""
    is "$(describe out)" "$before"
}
