# shellcheck shell=bash
# shellcheck disable=SC2034 # shared with the suites

layers() {
    python3 "$SUPPORT/layers.py" "$@"
}

# unpack REFERENCE [OPTIONS]
unpack() {
    kern pull --quiet "$1" | kern unpack "${@:2}"
}

# stack LAYER...: unpacks an image of these layers, written as layers.py has them, and sets ROOT.
stack() {
    layers stack image "$@"
    ROOT=$(unpack oci:image:test)/rootfs
}

# tree [DIR]: its entries on one line, with a slash after each directory.
tree() {
    find "${1:-$ROOT}" -mindepth 1 \( -type d -printf '%P/\n' -o -printf '%P\n' \) | LC_ALL=C sort | paste -sd' '
}

# count AREA...: how many entries each of these directories of the store has.
count() {
    for area; do
        find "$KERN_HOME/$area" -mindepth 1 -maxdepth 1 | wc -l
    done | paste -sd' '
}
