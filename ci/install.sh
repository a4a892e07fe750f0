#!/usr/bin/env bash
# Install HEAD from a wheel, an sdist and a git URL, each with no extras in a new environment
# outside the checkout, and fit there.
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

"$python" -m venv builder
builder/bin/python -m pip install --quiet build
builder/bin/python -m build --outdir dist source >build.log 2>&1 || { cat build.log; exit 1; }

for origin in dist/*.whl dist/*.tar.gz "git+file://$checkout"; do
    echo "Installing from $origin"
    "$python" -m venv --clear user
    user/bin/python -m pip install --quiet --no-compile "$origin"
    user/bin/python -I "$checkout/ci/check_install.py"
done
