#!/usr/bin/env bash
# Run the tests in the active environment. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

python -m pytest --numprocesses=auto --dist=worksteal "$@"
