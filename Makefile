PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-cluster lint docs

demo: .venv/.installed
	$(BIN)/clipkiln demo

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

test-cluster: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile -m cluster

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

docs: .venv/.installed-dev
	$(BIN)/python .ci/reference.py
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit("clipkiln needs Python 3.11 or newer: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e '.[overlays]'
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -e '.[dev]'
	touch $@ .venv/.installed
