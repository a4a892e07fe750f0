#!/usr/bin/env bash
# Check the style of all code, and the types and layers of the package, in the active environment.
set -euo pipefail
cd "$(dirname "$0")/.."

python -m ruff check .
python -m ruff format --check .
python -m mypy fastfilter
lint-imports --no-cache --no-logo
