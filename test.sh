#!/bin/sh
# Installs the package and its test tools in .venv, and runs the tests. Arguments go to pytest.
set -eu
cd "$(dirname "$0")"
python3 -m venv .venv
.venv/bin/pip install --quiet --disable-pip-version-check --editable ".[test]"
exec .venv/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
