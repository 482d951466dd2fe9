# shellcheck shell=bash
set -euo pipefail
export GIT_{AUTHOR,COMMITTER}_{NAME=Test,EMAIL=test@example.org,DATE=2020-01-01T00:00:00Z}
git init -q -b main work
cd work
for name in $(seq 200); do seq "$name" >"file$name"; done
ln -s file1 link
chmod +x file2
git add .
git commit -qm first
printf '#!/bin/sh\necho hook\n' >.git/hooks/pre-commit
chmod +x .git/hooks/pre-commit
git switch -qc topic
echo topic >>file3
git commit -qam topic
git switch -q main
echo main >>file4
git commit -qam main
git rebase -q main topic
git gc -q --aggressive
git clone -q --bare . ../linked.git
git clone -q "file://$PWD" ../copy
git -C ../copy push -q ../linked.git HEAD:refs/heads/pushed
git -C ../linked.git fsck --strict
git -C ../linked.git log --format='%H %s' pushed
git archive HEAD | tar x -C ../copy
git -C ../copy status --short
