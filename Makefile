PYTHON ?= python3
TORCH ?= torch==2.13.0
VENV ?= .venv
RUN := $(VENV)/bin/python -m

.PHONY: setup demo test lint bench shapes

setup: $(VENV)/.has-test

demo: $(VENV)/.has-test
	$(RUN) examples.shapes build/demo --train 0 --valid 1 --size 800 640
	$(RUN) darknet_py detect cfgs/shapes.cfg weights/shapes.weights build/demo/images/valid-0.jpg

shapes: $(VENV)/.has-test
	$(RUN) examples.shapes build/shapes
	$(RUN) darknet_py train build/shapes/shapes.data cfgs/shapes.cfg -map --seed 1
	cp build/shapes/backup/shapes_final.weights weights/shapes.weights
	cp build/shapes/shapes.names weights/shapes.names

test: $(VENV)/.has-test $(VENV)/opencv5
	DARKNET_OPENCV5=$(abspath $(VENV))/opencv5 $(RUN) pytest -q -n auto --maxprocesses 8

lint: $(VENV)/.has-lint
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(VENV)/bin/lint-imports --no-cache

bench: $(VENV)/.has-bench
	$(RUN) benchmarks.latency
	$(RUN) benchmarks.precision
	$(RUN) benchmarks.commands
	$(RUN) benchmarks.compat
	$(RUN) benchmarks.video
	$(RUN) benchmarks.labels
	$(RUN) benchmarks.training speed

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

# It cannot share an environment with OpenCV 4.
$(VENV)/opencv5: | $(VENV)/bin/python
	$(RUN) pip install --quiet --no-deps --target $@ 'opencv-python-headless>=5,<6'

$(VENV)/.has-%: setup.cfg | $(VENV)/bin/python
	$(RUN) pip install --quiet '$(TORCH)' --editable '.[$*]'
	touch $@
