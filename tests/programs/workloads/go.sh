# shellcheck shell=bash
set -euo pipefail
GOPROXY=off go build -o program "$(dirname "$0")/goroutines.go"
./program
