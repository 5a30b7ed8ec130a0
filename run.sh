#!/bin/sh
# Installs the package in .venv and runs its command line: the demo, unless arguments say otherwise.
set -eu
home=$(dirname "$0")
python3 -m venv "$home/.venv"
"$home/.venv/bin/pip" install --quiet --disable-pip-version-check --editable "$home/."
[ $# -gt 0 ] || set -- demo
exec "$home/.venv/bin/convexreg" "$@"
