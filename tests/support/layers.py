"""Writes OCI layouts from layers given entry by entry, and compares kern's tree with umoci's.

layers.py image DIR LAYER...   an image from tar files, compressed or not, tagged "test"
layers.py stack DIR LAYER...   the same from layers written as text; see parse()
layers.py compare DIR:TAG      unpacks with both, in the current directory
layers.py random FIRST COUNT   compares random stacks, one for each seed
"""

import bz2
import difflib
import gzip
import hashlib
import io
import json
import lzma
import os
import random
import shutil
import stat
import subprocess
import sys
import tarfile
import time
from pathlib import Path

MEDIA = "application/vnd.oci.image."
EMPTY = hashlib.sha256().hexdigest()[:16]
MTIME = 1_000_000_000
TYPES = {
    "file": tarfile.REGTYPE,
    "dir": tarfile.DIRTYPE,
    "symlink": tarfile.SYMTYPE,
    "link": tarfile.LNKTYPE,
    "fifo": tarfile.FIFOTYPE,
    "char": tarfile.CHRTYPE,
    "block": tarfile.BLKTYPE,
}


def zstd(data, *options):
    return subprocess.run(["zstd", "-qc", *options], input=data, stdout=subprocess.PIPE, check=True).stdout


def entry(kind, name, value="", mode=None, mtime=MTIME):
    """`value` is a file's contents, or a link's target."""
    info = tarfile.TarInfo(name)
    info.type, info.mtime = TYPES[kind], mtime
    info.mode = mode if mode is not None else 0o755 if kind == "dir" else 0o644
    if kind != "file":
        info.linkname = value
        return info, None
    data = value if isinstance(value, bytes) else value.encode()
    info.size = len(data)
    return info, io.BytesIO(data)


def tar_of(entries, style=tarfile.PAX_FORMAT):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=style) as tar:
        for info, data in entries:
            tar.addfile(info, data)
    return out.getvalue()


def parse(text):
    """Entries are parted by commas. Each is "KIND NAME [VALUE] [mode=OCTAL] [mtime=N] [xattr=NAME]"."""
    for words in filter(None, map(str.split, text.split(","))):
        options = dict(word.split("=") for word in words if "=" in word)
        info, data = entry(*(word for word in words if "=" not in word))
        info.mode = int(options.get("mode", oct(info.mode)), 8)
        info.mtime = int(options.get("mtime", info.mtime))
        if "xattr" in options:
            info.pax_headers = {"SCHILY.xattr." + options["xattr"]: "1"}
        yield info, data


def decompress(blob):
    for magic, codec in (b"\x1f\x8b", gzip), (b"\xfd7zXZ", lzma), (b"BZh9", bz2):
        if blob.startswith(magic):
            return codec.decompress(blob)
    return zstd(blob, "-d") if blob.startswith(b"\x28\xb5\x2f\xfd") else blob


def write_image(layout, layers):
    """Each layer is (blob, tar, the suffix of its media type)."""
    blobs = Path(layout, "blobs/sha256")
    blobs.mkdir(parents=True, exist_ok=True)

    def put(kind, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(data).hexdigest()
        (blobs / digest).write_bytes(data)
        return {"mediaType": MEDIA + kind, "digest": "sha256:" + digest, "size": len(data)}

    machine = os.uname().machine
    config = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine),
        "rootfs": {
            "type": "layers",
            "diff_ids": ["sha256:" + hashlib.sha256(tar).hexdigest() for _, tar, _ in layers],
        },
    }
    manifest = {
        "schemaVersion": 2,
        "config": put("config.v1+json", config),
        "layers": [put("layer.v1.tar" + suffix, blob) for blob, _, suffix in layers],
    }
    tagged = put("manifest.v1+json", manifest) | {
        "annotations": {"org.opencontainers.image.ref.name": "test"}
    }
    Path(layout, "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [tagged]}))
    Path(layout, "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')


def listing(root, since):
    """An mtime after `since` was not set by a layer. Opens what is closed to its owner as it goes."""
    lines, inodes = {}, {}

    def visit(name):
        path = os.path.join(root, name)
        info = os.lstat(path)
        mode, detail = info.st_mode, ""
        if stat.S_ISLNK(mode):
            detail = "-> " + os.readlink(path)
        elif stat.S_ISREG(mode):
            inodes.setdefault(info.st_ino, (name, mode))
            mode = inodes[info.st_ino][1]
            os.chmod(path, stat.S_IMODE(mode) | 0o400)
            detail = f"{hashlib.sha256(Path(path).read_bytes()).hexdigest()[:16]} as {inodes[info.st_ino][0]}"
        mtime = info.st_mtime_ns if info.st_mtime < since else "unset"
        lines[name] = (mode, mtime, detail)
        if stat.S_ISDIR(mode):
            os.chmod(path, stat.S_IMODE(mode) | 0o700)
            for child in sorted(os.listdir(path)):
                visit(os.path.join(name, child))

    visit("")
    return lines


def show(lines):
    return [
        f"{'/' + name!a} {stat.filemode(mode)} {mtime} {detail!a}"
        for name, (mode, mtime, detail) in lines.items()
    ]


def compare(for_kern, for_umoci):
    """Returns the number of entries. Exits if the trees differ in more than setuid, setgid and devices."""
    since = time.time() - 1
    record = subprocess.check_output(["kern", "pull", "--quiet", "oci:" + for_kern])
    image = subprocess.check_output(["kern", "unpack"], input=record).decode().rstrip("\n")
    subprocess.run(
        ["umoci", "--log=error", "unpack", "--rootless", "--image", for_umoci, "bundle"],
        check=True,
        umask=0o022,
    )
    ours, theirs = listing(image + "/rootfs", since), listing("bundle/rootfs", since)
    theirs = {name: (mode & ~0o6000, mtime, detail) for name, (mode, mtime, detail) in theirs.items()}
    for name in ours.keys() & theirs.keys():
        # umoci loses a directory's mtime when it makes an unlisted directory in it.
        if stat.S_ISDIR(theirs[name][0]) and theirs[name][1] == "unset":
            ours[name] = (ours[name][0], "unset", "")
    for name in theirs.keys() - ours.keys():
        if name.startswith("dev/") and theirs[name][2].startswith(EMPTY):  # umoci's stand-in for a device
            del theirs[name]
    shutil.rmtree("bundle")
    if ours != theirs:
        sys.exit("\n".join(difflib.unified_diff(show(theirs), show(ours), "umoci", "kern", n=0, lineterm="")))
    return len(ours)


NAMES = ["a", "b", "c", "d", "a b", "caf\u00e9", "cafe\u0301", "\u65e5\u672c", "\udcff", "long" * 30]
FILE_MODES = [0o644, 0o755, 0o600, 0o444, 0o000, 0o4755, 0o2755]
DIR_MODES = [0o755, 0o755, 0o700, 0o555, 0o1777, 0o2775]


class Stack:
    """Makes layers at random. It follows the tree that they build, so that each entry can be applied."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.tree = {"": "dir"}
        self.targets = {}
        self.written = set()

    def pick(self, *kinds):
        return self.random.choice([path for path, kind in self.tree.items() if kind in kinds] or [None])

    def remove(self, top, spared=(), keep_top=False):
        for path in list(self.tree):
            below = path.startswith(top + "/") or (path and not top)
            if (below or (path == top and not keep_top)) and path not in spared:
                del self.tree[path]

    def spell(self, path):
        """Perhaps by way of a symlink to its directory."""
        parent, name = os.path.split(path)
        ways = [
            link for link, to in self.targets.items() if to == parent and self.tree.get(link) == "symlink"
        ]
        if ways and self.random.random() < 0.7:
            path = self.random.choice(ways) + "/" + name
        return self.random.choice(["", "", "./", "/"]) + path

    def whiteout(self):
        if self.random.random() < 0.3:
            top = self.pick("dir")
            name = self.spell(os.path.join(top, ".wh..wh..opq"))
            self.remove(top, self.written, keep_top=True)
        else:
            parent, victim = self.pick("dir"), self.random.choice(NAMES[:5])
            name = self.spell(os.path.join(parent, ".wh." + victim))
            self.remove(os.path.join(parent, victim), self.written)
        return entry("file", name)

    def addition(self):
        chance = self.random
        kind = chance.choices(["file", "dir", "symlink", "link", "fifo"], [8, 6, 3, 2, 1])[0]
        path = os.path.join(self.pick("dir"), chance.choice(NAMES[: chance.choice([4, len(NAMES)])]))
        if chance.random() < 0.1 and path not in self.tree:
            self.tree[path] = "dir"  # which the layer does not list
            path += "/" + chance.choice(NAMES)
        name, value = self.spell(path), ""
        if kind != "dir" or self.tree.get(path) != "dir":
            self.remove(path)
        if kind == "link" and not (value := self.pick("file")):
            kind = "file"
        if kind == "file":
            value = chance.randbytes(chance.choice([0, 1, 511, 512, 513, 5000] * 5 + [700_000]))
        if kind == "symlink":
            to = self.targets[path] = self.pick("dir", "file")
            value = chance.choice(["/", "../" * (path.count("/") + chance.choice([0, 3])) or "./"]) + to
        self.tree[path] = "file" if kind == "link" else kind
        while path:
            self.written.add(path)
            path = os.path.dirname(path)
        mode = chance.choice(DIR_MODES if kind == "dir" else FILE_MODES)
        return entry(kind, name, value, mode, chance.randrange(MTIME) + chance.choice([0, 0, 0.25]))

    def layer(self):
        self.written = set()
        makers = self.random.choices([self.addition, self.whiteout], [5, 1], k=self.random.randrange(40))
        return tar_of(
            (make() for make in makers), self.random.choice([tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
        )


def compare_random(seed):
    stack = Stack(seed)
    tars = [stack.layer() for _ in range(stack.random.randint(1, 6))]
    codecs = stack.random.choices([("", bytes), ("+gzip", gzip.compress), ("+zstd", zstd)], k=len(tars))
    write_image(f"mixed{seed}", [(pack(tar), tar, suffix) for tar, (suffix, pack) in zip(tars, codecs)])
    write_image(f"plain{seed}", [(tar, tar, "") for tar in tars])  # umoci 0.4 reads no zstd
    print("seed", seed, flush=True)
    return compare(f"mixed{seed}:test", f"plain{seed}:test")


def main(verb, first, *rest):
    if verb == "image":
        blobs = [Path(name).read_bytes() for name in rest]
        write_image(first, [(blob, decompress(blob), os.environ.get("SUFFIX", "")) for blob in blobs])
    elif verb == "stack":
        tars = [tar_of(parse(text)) for text in rest]
        write_image(first, [(gzip.compress(tar), tar, "+gzip") for tar in tars])
    elif verb == "compare":
        print(compare(first, first), "entries agree")
    else:
        print(sum(compare_random(int(first) + i) for i in range(int(rest[0]))), "entries agree")


if __name__ == "__main__":
    main(*sys.argv[1:])
