#!/usr/bin/env bash
# Run the tests in the active environment. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

# Idle BLAS threads would spin on the cores of the other workers.
export OPENBLAS_THREAD_TIMEOUT=4
python -m pytest --numprocesses=auto --dist=worksteal "$@"
