# Sourced by the scripts that test HEAD away from the checkout. It enters a temporary folder, which
# holds the committed files under source/ and is deleted on exit.
checkout="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
python="${PYTHON:-python3}"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1

mkdir source
git -C "$checkout" archive HEAD | tar -x -C source
