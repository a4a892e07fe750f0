#!/usr/bin/env bash
# Test HEAD with each dependency at the lower bound that pyproject.toml declares, in a new
# environment outside the checkout. Use the oldest supported Python. Arguments go to pytest.
set -euo pipefail
checkout="$(cd "$(dirname "$0")/.." && pwd)"
python="${PYTHON:-python3}"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1

mkdir source
git -C "$checkout" archive HEAD | tar -x -C source
"$python" -m venv tools
tools/bin/python -m pip install --quiet uv
"$python" -m venv --without-pip lowest
tools/bin/uv pip install --python lowest/bin/python --resolution lowest-direct \
    --requirements source/pyproject.toml --extra test --editable source
PATH="$work/lowest/bin:$PATH" source/ci/test.sh "$@"
