# Each target installs what it needs into .venv. docs/development.md describes them.

PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt

# Bytecode is written on first import, which is quicker than compiling every package at install.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help install demo test test-slow lint load-test bench screenshot constraints

help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-12s %s\n", $$1, $$2}' Makefile

install: .venv/.installed ## Install the fitline command into .venv.

demo: .venv/.installed ## Train on the bundled table and serve it. PORT=8000
	$(BIN)/fitline demo --port $(PORT)

test: .venv/.installed-test ## Run the quick tests. ARGS="-k huber"
	$(BIN)/pytest -n auto --dist worksteal -m "not slow" $(ARGS)

test-slow: .venv/.installed-test ## Run the tests that start many processes or a system program.
	$(BIN)/pytest -n auto --dist loadfile -m slow $(ARGS)

lint: .venv/.installed-test .venv/.installed-lint ## Check style, types and the direction of imports.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

load-test: .venv/.installed-load ## Put a server under load with Locust. ARGS="--seconds 60 --p95 50"
	$(BIN)/python -m load_tests $(ARGS)

bench: .venv/.installed-bench ## Compare Fitline with its peers. ONLY=serving,training SMOKE=1
	$(BIN)/python -m compileall -q fitline models/fitline_models service trainer
	$(BIN)/python -m benchmarks $(if $(ONLY),--only $(ONLY)) $(if $(SMOKE),--smoke)

screenshot: .venv/.installed-test ## Retake the README's picture of the console.
	$(BIN)/python docs/screenshot.py

constraints: .venv/.installed ## Pin any new dependency. ARGS=--upgrade moves every pin.
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--fork-strategy fewest --no-annotate --custom-compile-command "make constraints" \
		--output-file constraints.txt $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Fitline needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

.venv/.installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable ".[$*]"
	@touch $@ .venv/.installed
