# shellcheck shell=bash
# Runs the examples in the README and the manual as they are written. examples.py has the rules.

SOURCE=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

# examples PAGE [TOOLS]: with only a loopback, so that an example which should have been marked "norun" fetches nothing.
examples() {
    KERN_IMAGE=$PYTHON PYTHONPATH=$SOURCE/lib/bindings/python PYTHONDONTWRITEBYTECODE=1 \
        unshare --map-current-user --net --keep-caps \
        sh -c 'ip link set lo up && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"' - \
        python3 "$SOURCE/tests/support/examples.py" "$@"
}

# examples_of_every_page [TOOLS]: each page gets a directory of its own, and the images even if an earlier page has
# removed them.
examples_of_every_page() {
    local page reports=""
    fresh_store
    for page in "$SOURCE"/README.md "$SOURCE"/man/*.md; do
        pull_images
        mkdir "${page##*/}.d"
        reports+=$(cd "${page##*/}.d" && examples "$page" "$@" 2>&1 || echo "${page##*/} failed")$'\n'
    done
    is "$(grep -v '^[0-9]* blocks run, 0 failures$' <<<"$reports")" "" && grep -q '^[1-9]' <<<"$reports"
}
