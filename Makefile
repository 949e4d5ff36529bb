# Needs only make and the Python that .python-version names. Everything is installed into .venv.
# That is 3.14 because h5py, which the export for ArviZ needs, has no build for 3.15.
PYTHON ?= python$(shell cat .python-version)
RANKS ?= 8
# Finished results are kept and summarised again. `make run ARGS=--overwrite` starts afresh.
ARGS ?= --resume

BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup run test lint

setup: $(READY)

$(READY): pyproject.toml .python-version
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
