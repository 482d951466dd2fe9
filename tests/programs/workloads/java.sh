# shellcheck shell=bash
set -euo pipefail
javac -d classes "$(dirname "$0")/Threads.java"
jar --create --file threads.jar --main-class Threads -C classes .
# It reads /proc/self/mounts, which under Landlock only the first process may.
exec java -jar threads.jar
