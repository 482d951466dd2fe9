# shellcheck shell=bash
set -euo pipefail
# A parallel build of kern itself, then a threaded program under the sanitizers, whose leak check uses ptrace.
cp -r "$(dirname "$0")"/../../../{cmd,lib,scripts,Makefile} .
make -s -j4 CFLAGS='-O0 -w'
build/kern --version

cat >threads.c <<'END'
#include <pthread.h>
#include <stdio.h>
static void *work(void *text) { return puts(text), NULL; }
int main(void) { pthread_t thread; return pthread_create(&thread, NULL, work, "thread") || pthread_join(thread, NULL); }
END
for flags in -static -flto -fsanitize=address,undefined; do
    cc -O2 -pthread "$flags" threads.c
    ./a.out
done
