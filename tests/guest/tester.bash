# shellcheck shell=bash
# Runs a command as the guest's ordinary user, with no login session.
as_tester() {
    setpriv --reuid tester --regid tester --clear-groups env -C / HOME=/home/tester TMPDIR=/tmp "$@"
}
