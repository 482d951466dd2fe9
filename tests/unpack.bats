#!/usr/bin/env bats
# Layers become a tree.
# shellcheck disable=SC2154 # "run" sets stderr

load support/helpers
load support/layers

# from_files LAYER...: as stack, from tar files.
from_files() {
    layers image image "$@"
    ROOT=$(unpack oci:image:test)/rootfs
}

# refused PART [OPTIONS]: the image in ./image does not unpack, and leaves nothing of itself.
refused() {
    kern pull --quiet oci:image:test >line
    refuses 1 "$1" kern unpack "${@:2}" <line
    is "$(count images tmp)" "0 0"
}

@test "unpack: the Python image gives umoci's tree, in under 64 MiB of memory" {
    fresh_store
    kern pull --quiet "oci:$FIXTURES/oci:python" >line
    /usr/bin/time -o peak -f %M kern unpack <line
    [ "$PASS" = sanitized ] || [ "$(<peak)" -lt 65536 ]
    output=$(layers compare "$FIXTURES/oci:python")
    [ "${output% entries agree}" -gt 5000 ]
}

@test "unpack: random stacks of gzip, zstd and plain layers give umoci's tree" {
    fresh_store
    layers random "${SEED:-1}" "${STACKS:-30}"
}

@test "unpack: a whiteout removes what lower layers have, and spares its own layer in either order" {
    fresh_store
    local lower='file gone, file kept, dir tree, file tree/old, file again old'
    stack "$lower" 'file .wh.gone, file .wh.tree, file .wh.never, file no/.wh.such, file .wh.again, file again new'
    is "$(tree) $(<"$ROOT/again")" "again kept new"
    stack "$lower" 'file again new, file .wh.again, file tree/new, file .wh.tree'
    is "$(tree) $(<"$ROOT/again")" "again gone kept tree/ tree/new new"
}

@test "unpack: an opaque directory hides what lower layers have, in either order" {
    fresh_store
    local lower='file other, file d/old, file d/sub/old'
    stack "$lower" 'dir d, file d/.wh..wh..opq, file d/sub/new'
    is "$(tree)" "d/ d/sub/ d/sub/new other"
    stack "$lower" 'dir d, file d/sub/new, file d/.wh..wh..opq'
    is "$(tree)" "d/ d/sub/ d/sub/new other"
    stack "$lower" 'file new, file .wh..wh..opq'
    is "$(tree)" "new"
}

@test "unpack: a file replaces a directory and the reverse, also when the directory is not listed" {
    fresh_store
    stack 'file a/deep/inside, file b, file c, dir e, symlink d e' 'file a, dir b, file c/inside, dir d, file d/inside'
    is "$(tree)" "a b/ c/ c/inside d/ d/inside e/"
}

@test "unpack: a closed file in a read-only directory is replaced, and the image can be removed" {
    fresh_store
    stack 'dir d mode=555, file d/f old mode=000, file d/g mode=000, dir shut mode=000, file shut/f' \
        'file d/f newer mode=000, file d/.wh.g, file shut/f new'
    is "$(stat -c %a "$ROOT"/{d,d/f,shut} | xargs) $(stat -c %s "$ROOT/d/f") $(tree "$ROOT/d")" "555 0 0 5 f"
    kern image rm oci:image:test
    is "$(count names blobs images tmp)" "0 0 0 0"
}

@test "unpack: an entry below an absolute symlink lands inside the root" {
    fresh_store
    stack 'dir usr/lib, symlink lib /usr/lib, file usr/lib/old' 'file lib/new, link lib/same lib/new, file lib/.wh.old'
    is "$(tree)" "lib usr/ usr/lib/ usr/lib/new usr/lib/same"
}

@test "unpack: no name, symlink or whiteout reaches outside the root" {
    fresh_store
    mkdir outside
    echo mine >outside/file
    # From the root, which is built in store/tmp/NAME/rootfs.
    local up=../../../../outside before
    before=$(find outside -printf '%p %m %s %n %T@ %C@\n')
    stack "file $up/a, file $PWD/outside/b, symlink abs $PWD/outside, file abs/c, symlink rel $up, file rel/d,
           symlink last $PWD/outside/file, file last changed, dir swap mode=777, symlink swap $PWD/outside" \
        "dir abs/. mode=700, file rel/.wh.file, file swap/.wh.file, file $up/.wh.file, file .wh.., file .wh...,
         symlink opaque $PWD/outside/../outside/none, file opaque/.wh..wh..opq, dir .. mode=711"
    is "$(find outside -printf '%p %m %s %n %T@ %C@\n')" "$before"
    is "$(tree "$ROOT/outside"); $(tree "$ROOT$PWD/outside"); $(<"$ROOT/last")" "a d; b c; changed"
    is "$(cd "$ROOT/.." && echo *) $(count tmp)" "boot image.json rootfs 0"
}

@test "unpack: a hard link to a file outside the root is an error" {
    fresh_store
    echo mine >file
    for entries in "link x $PWD/file" "link x ../../../../file" "symlink out $PWD, link x out/file"; do
        layers stack image "$entries"
        refused "link /x to"
    done
    is "$(stat -c %h file)" 1
}

@test "unpack: a symlink loop and an overlong name get one line with the cause" {
    fresh_store
    layers stack image 'symlink a b, symlink b a, file a/x'
    refused "/a/x: "
    has "${stderr,,}" "symbolic link" # glibc and musl word these differently
    layers stack image "file $(printf 'long/%.0s' {1..1000})x"
    refused "name too long"
}

@test "unpack: device nodes, setuid bits and xattrs are skipped" {
    fresh_store
    stack 'file null, file same' 'char ./null, block disk, link same null, file su mode=6755, dir tmp mode=3777,
        file ping xattr=security.capability, file tagged xattr=trusted.overlay.opaque'
    is "$(tree) $(stat -c %a "$ROOT"/{su,tmp} | xargs)" "ping su tagged tmp/ 755 1777"
}

@test "unpack: a hard link to itself, and times before 1970" {
    fresh_store
    stack 'file a text, link a a, dir old mtime=-86400, file old/f mtime=-5'
    is "$(<"$ROOT/a") $(stat -c %Y "$ROOT"/old{,/f} | xargs)" "text -86400 -5"
}

@test "unpack: modes do not depend on the umask" {
    fresh_store
    umask 077
    stack 'file implied/f mode=666, dir d mode=777, fifo pipe mode=622'
    is "$(stat -c %a "$ROOT"/{,implied,implied/f,d,pipe} | xargs)" "755 755 666 777 622"
}

@test "unpack: names keep their bytes, in every tar format and locale" {
    mkdir source
    for name in $'caf\xc3\xa9' $'cafe\xcc\x81' $'latin\xe9' 日本語 $'new\nline'; do
        echo "$name" >"source/$name"
        ln "source/$name" "source/hard $name"
        ln -s "$name" "source/soft $name"
    done
    for format in pax gnu ustar; do
        tar -C source --format=$format -cf layer .
        for locale in C C.UTF-8; do
            KERN_HOME=$PWD/$locale LC_ALL=$locale from_files layer
            diff -r --no-dereference source "$ROOT"
        done
    done
}

@test "unpack: sparse files keep their contents and their holes" {
    fresh_store
    mkdir source
    truncate -s 20M source/{hole,middle,end}
    echo data | dd of=source/middle bs=1M seek=7 conv=notrunc status=none
    echo data >>source/end
    for format in --format=gnu '--format=pax --sparse-version='{0.0,0.1,1.0}; do
        # shellcheck disable=SC2086 # several options
        tar -C source --sparse $format -cf layer .
        from_files layer
        diff -r source "$ROOT"
        [ "$(du -sk "$ROOT" | cut -f1)" -lt 2048 ]
    done
}

@test "unpack: the media type may be wrong about the compression" {
    mkdir source
    echo text >source/file
    tar -C source -cf layer .
    gzip -k layer
    zstd -q layer
    python3 -c 'import bz2, lzma
for name, codec in ("xz", lzma), ("bz2", bz2):
    open("layer." + name, "wb").write(codec.compress(open("layer", "rb").read()))'
    for pair in layer:+gzip layer.gz: layer.gz:+zstd layer.{zst,xz,bz2}:+gzip; do
        KERN_HOME=$(mktemp -dp .) SUFFIX=${pair#*:} from_files "${pair%:*}"
        diff -r source "$ROOT"
    done
}

@test "unpack: empty layers, no layers, and the same layer twice" {
    fresh_store
    : >nothing
    head -c 1024 /dev/zero >zeros
    gzip -k nothing zeros
    zstd -q nothing zeros
    echo text >file
    touch .wh.file
    tar -czf add file
    tar -czf remove .wh.file
    from_files nothing{,.gz,.zst} add zeros{,.gz,.zst} remove add
    is "$(tree)" file
    from_files
    is "$(tree) $(stat -c %F "$ROOT")" " directory"
}

@test "unpack: a layer may be many gzip members or zstd frames, as eStargz and zstd:chunked are" {
    mkdir source parts
    head -c 3M /dev/urandom >source/file
    tar -C source -cf - . | split -b 30001 - parts/
    gzip -c parts/* >members
    { zstd -qc parts/* && printf '\x50\x2a\x4d\x18\x04\0\0\0skip'; } >frames
    for layer in members frames; do
        KERN_HOME=$PWD/store.$layer from_files $layer
        diff -r source "$ROOT"
    done
}

@test "unpack: a gzip header may lie across the end of a read" {
    fresh_store
    echo text >file
    tar -cf whole file
    # Nearly all of this layer is headers: 2000 empty members, each with a long name and a checksum.
    python3 - <<'END' >layer
import gzip, sys, zlib
header = b"\x1f\x8b\x08\x0a" + bytes(6) + b"n" * 1000 + b"\0"
member = header + zlib.crc32(header).to_bytes(4, "little")[:2] + b"\x03" + bytes(9)
sys.stdout.buffer.write(member * 2000 + gzip.compress(open("whole", "rb").read()))
END
    from_files layer
    is "$(<"$ROOT/file")" text
}

@test "unpack: a layer from umoci insert, which ends without its padding" {
    fresh_store
    echo text >file
    umoci init --layout image
    umoci new --image image:test
    umoci insert --rootless --image image:test file /file
    is "$(<"$(unpack oci:image:test)/rootfs/file")" text
}

@test "unpack: a layer that is cut short or is no tar gets one line" {
    fresh_store
    head -c 100K /dev/urandom >file
    tar -cf - file | head -c 50K >short
    for layer in short file; do
        layers image image $layer
        refused "not a whole tar archive"
    done
}

@test "unpack: a layer that is not what the configuration says is refused" {
    fresh_store
    layers stack image 'file a'
    layers stack other 'file b'
    kern pull --quiet oci:other:test >other.json
    kern pull --quiet oci:image:test >line
    jq -c --slurpfile other other.json '.layers = $other[0].layers' line >swapped
    refuses 1 "do not match the diff_id" kern unpack <swapped
    refuses 1 "fewer layers" kern unpack < <(jq -c '.layers = []' line)
    refuses 1 "no diff_id" kern unpack < <(jq -c '.layers += .layers' line)
    is "$(count images tmp)" "0 0"
}

@test "unpack: a blob that was corrupted in the store is fetched again, and kern-unpack alone says so" {
    fresh_store
    for damage in '.layers[0] flip' '.layers[0] cut' '.layers[1] empty' '.config flip'; do
        kern pull --quiet "$SMALL" >line
        digest=$(jq -r "${damage% *}.digest" line)
        blob=$KERN_HOME/blobs/${digest#sha256:}
        case ${damage#* } in
        flip) printf XXXX | dd of="$blob" bs=1 seek=$(($(stat -c %s "$blob") / 2)) conv=notrunc status=none ;;
        cut) truncate -s 100000 "$blob" ;;
        empty) : >"$blob" ;;
        esac
        cp "$blob" damaged
        refuses 1 "blob $digest in the store is corrupt" kern unpack <line
        is "$(count images tmp)" "0 0"
        cp damaged "$blob"
        is "$(kern run --quiet "$SMALL" cat /srv/greeting)" hello
        kern image rm "$SMALL"
    done
}

@test "unpack: the limits on entries and size hold, to the entry and to the byte" {
    fresh_store
    layers stack image 'file a 12345, file b' 'file c 12345'
    refused "more entries than the limit; kern-unpack --max-entries" --max-entries 2
    refused "more than the limit; kern-unpack --max-size" --max-size 9
    unpack oci:image:test --max-entries 3 --max-size 10
}

@test "unpack: directories that a layer only implies count as entries" {
    fresh_store
    layers stack image 'file a/b/c/d/e'
    refused "more entries than the limit" --max-entries 4
    unpack oci:image:test --max-entries 5
}

@test "unpack: a huge file is refused by its header, and endless padding by the limit" {
    fresh_store
    truncate -s 129G huge
    tar --sparse -cf layer huge
    layers image image layer
    refused "more than the limit"
    head -c 20M /dev/zero | gzip >layer
    layers image image layer
    refused "expands to more than the limit" --max-size 1M --max-entries 10
}

@test "unpack: bad input gets one line, and makes no store" {
    fresh_store
    refuses 1 "nothing came on stdin" kern unpack </dev/null
    refuses 1 "not kern-pull's line" kern unpack <<<python
    refuses 1 "not kern-pull's line" kern unpack <<<'{"version":1,"image":"x","digest":"sha256:../x","config":{}}'
    refuses 2 "kern-pull IMAGE | kern-unpack" kern unpack python
    refuses 2 "--max-size 'lots'" kern unpack --max-size lots
    refuses 2 "the most is" kern unpack --max-size 2000G
    is "$(unpack host)" host
    [ ! -e "$KERN_HOME" ]
}
