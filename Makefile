# Needs only python3 (3.11 or later) and make. Everything is installed into .venv.
PYTHON ?= python3
RANKS ?= 8
# Finished results are kept and summarised again. `make run ARGS=--overwrite` starts afresh.
ARGS ?= --resume

BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup run test lint

setup: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "niic needs Python 3.11 or later.")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[mpi,dev]'
	touch $@

run: $(READY)
	$(BIN)/mpirun -n $(RANKS) $(BIN)/niic run input.ini $(ARGS)

test: $(READY)
	$(BIN)/python -m pytest -n 2 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
