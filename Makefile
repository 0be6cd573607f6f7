PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test test-slow lint bench rates

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[torch,dev]'
	touch $@

demo: $(READY)
	$(BIN)/samebits demo

test: $(READY)
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -n 2 --dist worksteal --ignore tests/slow

test-slow: $(READY)
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -n 2 --dist worksteal tests/slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python benchmarks/overhead.py

rates: $(READY)
	$(BIN)/python benchmarks/rates.py
