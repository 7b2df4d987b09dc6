PYTHON ?= python3
WORKERS ?= 5
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint bench reference
.NOTPARALLEL:  # The targets install into one environment.

demo: .venv/installed
	$(BIN)/netsim run paper/optimal

# The MQTT tests mostly wait, so even two cores keep five workers busy. Idle BLAS threads would spin
# against them, and without bytecode on disk each would compile the sources again.
test: .venv/installed-test
	OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest \
		--numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder

lint: .venv/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/installed
	$(BIN)/python docs/generate_reference.py

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(AREAS)

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[$*]"
	touch $@ .venv/installed

$(BIN)/pip:
	$(PYTHON) -m venv .venv
