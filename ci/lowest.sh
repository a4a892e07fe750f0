#!/usr/bin/env bash
# Test HEAD with each dependency at the lower bound that pyproject.toml declares, in a new
# environment outside the checkout. Use the oldest supported Python. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/outside.sh"

"$python" -m venv tools
tools/bin/python -m pip install --quiet uv
"$python" -m venv --without-pip lowest
tools/bin/uv pip install --python lowest/bin/python --resolution lowest-direct \
    --requirements source/pyproject.toml --extra test --editable source
PATH="$work/lowest/bin:$PATH" source/ci/test.sh "$@"
