PYTHON ?= python3
TORCH ?= torch==2.13.0
VENV ?= .venv
RUN := $(VENV)/bin/python -m

.PHONY: setup test lint bench

setup: $(VENV)/.has-test

test: $(VENV)/.has-test
	$(RUN) pytest -q

lint: $(VENV)/.has-lint
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

bench: $(VENV)/.has-bench
	$(RUN) benchmarks.latency
	$(RUN) benchmarks.commands

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: setup.cfg | $(VENV)/bin/python
	$(RUN) pip install --quiet '$(TORCH)' --editable '.[$*]'
	touch $@
