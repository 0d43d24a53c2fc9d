# Each target sets up .venv for itself. It needs Python 3.11 to 3.13.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode

.PHONY: demo test lint faults check-serving bench

demo: .venv/.installed
	$(BIN)/retainer demo $(ARGS)

test: .venv/.installed
	$(BIN)/pytest $(ARGS)

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The long form of the fault test, and proof that it can fail.
faults: .venv/.installed
	RETAINER_TEST_FAULT_ROUNDS=14 $(BIN)/pytest tests/faults -s -k no_fault
	RETAINER_TEST_SABOTAGE=1 $(BIN)/pytest tests/faults -k without_a_safeguard

# The serving contract, against a TensorFlow Serving that serves your model repository.
check-serving: .venv/.installed
	@test -n "$(SERVER)" || { echo "Name it, as in: make check-serving SERVER=localhost:8500"; exit 2; }
	RETAINER_TEST_SERVING=$(SERVER) $(BIN)/pytest tests/serving/test_contract.py

.venv/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info[:2] <= (3, 13) else "Retainer needs Python 3.11 to 3.13. Name one, as in: make PYTHON=python3.12")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(INSTALL) --editable '.[dev]'
	touch $@
