PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo install test lint lock

demo: install
	$(BIN)/veritally demo $(ARGS)

install: .venv/installed

test: .venv/installed-dev
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	VERITALLY_HOME=.venv/lint-home $(BIN)/mypy
	$(BIN)/lint-imports

# Needs uv.
lock:
	uv pip compile -q pyproject.toml --extra dev $(LOCK_FLAGS) -o requirements-dev.lock
	uv pip compile -q pyproject.toml -c requirements-dev.lock $(LOCK_FLAGS) -o requirements.lock
LOCK_FLAGS := --universal --python-version 3.11 --no-annotate --custom-compile-command "make lock"

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Veritally needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/python
	$(BIN)/python -m pip install --quiet -r requirements.lock -e .
	touch $@

.venv/installed-dev: pyproject.toml requirements-dev.lock | $(BIN)/python
	$(BIN)/python -m pip install --quiet -r requirements-dev.lock -e .
	touch $@ .venv/installed
