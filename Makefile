PYTHON ?= python3
VENV ?= .venv
# The commit that `make bench-compare` measures HEAD against, and extra arguments for pytest or asv.
BASE ?= HEAD~1
ARGS ?=

BIN := $(abspath $(VENV))/bin
RUN := PATH="$(BIN):$$PATH"

.PHONY: demo test lint bench bench-compare paper calibrate

demo: $(VENV)/.has-core
	$(BIN)/python examples/demo.py

test: $(VENV)/.has-test
	$(RUN) ci/test.sh $(ARGS)

lint: $(VENV)/.has-dev
	$(RUN) ci/lint.sh
	$(BIN)/asv check --python=same

bench: $(VENV)/.has-dev
	$(BIN)/asv machine --yes >/dev/null
	$(BIN)/asv run --python=same --show-stderr $(ARGS)

bench-compare: $(VENV)/.has-dev
	$(BIN)/asv machine --yes >/dev/null
	$(BIN)/asv continuous --factor 1.2 --split --show-stderr $(ARGS) $(BASE) HEAD

paper: $(VENV)/.has-dev
	$(BIN)/python -m asv_benchmarks.paper $(ARGS)

calibrate: $(VENV)/.has-dev
	$(BIN)/python -m calibration $(ARGS)

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-core: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@
