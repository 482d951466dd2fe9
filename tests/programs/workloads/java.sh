# shellcheck shell=bash
set -euo pipefail
# A JVM announces the variable through which the box tells it the caps.
{
    javac -d classes "$(dirname "$0")/Threads.java"
    jar --create --file threads.jar --main-class Threads -C classes .
    java -jar threads.jar
} 2>&1 | grep -v '^Picked up JAVA_TOOL_OPTIONS: '
