# shellcheck shell=bash
set -euo pipefail
node "$(dirname "$0")/workers.mjs"
