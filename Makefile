# Each target sets up .venv for itself. It needs Python 3.11 to 3.13.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -c constraints.txt

.PHONY: demo test test-slow lint faults check-serving constraints bench

demo: .venv/.product
	$(BIN)/retainer demo $(ARGS)

# Two processes, as much of the time is spent waiting for servers.
test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow" $(ARGS)

# The longest end-to-end runs, which would take CI past 20 minutes. Run them before a release.
test-slow: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadfile -m slow $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The long form of the fault test, and proof that it can fail.
faults: .venv/.dev
	RETAINER_TEST_FAULT_ROUNDS=14 $(BIN)/pytest tests/faults -s -k no_fault
	RETAINER_TEST_SABOTAGE=1 $(BIN)/pytest tests/faults -k without_a_safeguard

# The serving contract, against a TensorFlow Serving that serves your model repository.
check-serving: .venv/.dev
	@test -n "$(SERVER)" || { echo "Name it, as in: make check-serving SERVER=localhost:8500"; exit 2; }
	RETAINER_TEST_SERVING=$(SERVER) $(BIN)/pytest tests/serving/test_contract.py

# Quix Streams needs other versions of some of our packages, so the peer has an environment of its own.
bench: .venv/.dev
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python build/peer-venv
	$(BIN)/uv pip install --quiet --python build/peer-venv/bin/python 'quixstreams>=3.28,<4' \
		grpcio msgspec numba 'redis[hiredis]'
	$(BIN)/python -m benchmarks.stream $(ARGS)

# After a change to the dependencies. It keeps the pins that still fit, unless ARGS=--upgrade.
constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make constraints" -o constraints.txt $(ARGS)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info[:2] <= (3, 13) else "Retainer needs Python 3.11 to 3.13. Name one, as in: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt uv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/.product
