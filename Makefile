PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

.venv/has-bench: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev,bench]"
	touch $@

demo: .venv/has-core
	$(BIN)/python examples/demo.py

test: .venv/has-dev
	$(BIN)/pytest -q -n 2

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
