#!/usr/bin/env bash
# Plant a 10% slowdown in a commit, and set that commit against its parent: planted.sh NEW_FOLDER
set -euo pipefail
mkdir "${1:?usage: planted.sh NEW_FOLDER}"
cp "$(dirname "$0")"/roots.{py,cu,cpp} "$1"
cd "$1"
cat >fusebench.yaml <<'CONFIG'
roots:
  file: roots.py
  arms:
    - {name: before, use: newton, role: baseline, revision: HEAD~1}
    - {name: after, use: newton, revision: HEAD}
  cases:
    - {size: 4000000, device: cuda}
    - {size: 100000, device: cpu}
CONFIG
commit() { git -c user.name=fusebench -c user.email=fusebench@example.org commit --quiet "$@"; }
git init --quiet
git add .
commit --message "Take 100 steps"
sed --in-place "s/STEPS = 100/STEPS = 110/" roots.cu roots.cpp
commit --all --message "Take 110 steps"
python -m fusebench run
