PYTHON ?= python3
BIN := .venv/bin
PORT ?= 8000

.PHONY: demo test lint loadtest

demo: .venv/.demo  ## Train on real grocery data and serve it.
	$(BIN)/shortlist demo --port $(PORT)

test: .venv/.dev  ## Run the tests.
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder

lint: .venv/.dev  ## Run ruff, mypy and import-linter.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

loadtest: .venv/.demo  ## Load-test the demo.
	$(BIN)/python benchmarks/demo_load.py

# constraints.txt pins the tested set.
.venv/.demo .venv/.dev: .venv/.%: pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
