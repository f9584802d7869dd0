PYTHON ?= python3
BIN := .venv/bin

RUN ?= .benchmarks/latest.json

.PHONY: demo test test-oldest test-newest lint bench bench-toy compare report docs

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

.venv/has-docs: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[docs]"
	touch $@

demo: .venv/has-core
	$(BIN)/python examples/demo.py

test: .venv/has-dev
	$(BIN)/pytest -q -n 2

# Every dependency at the lower bound that pyproject.toml states.
.venv/oldest/has-dev: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv --clear $(@D)
	sed -n '/^dependencies/,/^]/s/.*"\(.*\)>=\(.*\)",/\1==\2.*/p' $< > $(@D)/bounds.txt
	$(@D)/bin/pip install --quiet --constraint $(@D)/bounds.txt --editable ".[dev]"
	touch $@

# The latest releases, on the latest Python that is installed. pyenv's need to be asked for.
.venv/newest/has-dev: pyproject.toml | $(BIN)/python
	for v in 3.14 3.13 3.12 3; do \
		PYENV_VERSION=$$v python$$v -m venv --clear $(@D) 2>/dev/null && break; \
	done
	$(@D)/bin/pip install --quiet --editable ".[dev]"
	touch $@

test-oldest test-newest: test-%: .venv/%/has-dev
	.venv/$*/bin/pytest -q -n 2 $(ARGS)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The OpenBLAS variables, where a machine sets them, slow the peers.
bench: .venv/has-bench
	mkdir -p $(dir $(RUN))
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/pytest -q -rs benchmarks \
		--benchmark-json=$(RUN) --benchmark-columns=min,rounds \
		$(if $(DATA),--data=$(DATA)) $(if $(SWEEP),--sweep=$(SWEEP)) $(ARGS)

bench-toy: .venv/has-dev
	$(BIN)/pytest -q -n 2 benchmarks --toy --benchmark-disable

compare: .venv/has-dev
	$(BIN)/python -m benchmarks.compare $(OLD) $(RUN)

report: .venv/has-dev
	$(BIN)/python -m benchmarks.report $(RUN)

# The site's front page is build/docs/index.html.
docs: .venv/has-docs
	rm -rf build/docs build/doctrees
	$(BIN)/sphinx-build --quiet --fail-on-warning --doctree-dir build/doctrees docs build/docs
