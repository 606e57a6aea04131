PYTHON ?= python3
TORCH ?= torch==2.13.0
VENV ?= .venv
NPM := $(shell command -v npm)
RUN := $(VENV)/bin/python -m

.PHONY: setup demo test lint bench gpu-check gpu-rehearsal figures shapes

setup: $(VENV)/.has-test

demo: $(VENV)/.has-core
	$(RUN) examples.shapes build/demo --train 0 --valid 1 --size 800 640
	$(RUN) darknet_py detect cfgs/shapes.cfg weights/shapes.weights build/demo/images/valid-0.jpg

shapes: $(VENV)/.has-core
	$(RUN) examples.shapes build/shapes
	$(RUN) darknet_py train build/shapes/shapes.data cfgs/shapes.cfg -map --seed 1
	cp build/shapes/backup/shapes_final.weights weights/shapes.weights
	cp build/shapes/shapes.names weights/shapes.names

test: export DARKNET_OPENCV5 = $(abspath $(VENV))/opencv5
test: export DARKNET_NODE_MODULES = $(if $(NPM),$(abspath $(VENV))/node/node_modules)
test: $(VENV)/.has-test $(VENV)/opencv5 $(if $(NPM),$(VENV)/node)
	$(RUN) pytest -q -n auto --maxprocesses 8 --dist worksteal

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

gpu-check: $(VENV)/.has-test $(VENV)/.has-gpu
	$(RUN) benchmarks.gpu_check $(PARTS)

gpu-rehearsal: $(VENV)/.has-test
	$(RUN) benchmarks.gpu_check --rehearse --report build/gpu-rehearsal.md

figures: $(VENV)/.has-core
	$(RUN) docs.figures
	$(RUN) docs.readme_figures

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

# It cannot share an environment with OpenCV 4.
$(VENV)/opencv5: | $(VENV)/bin/python
	$(RUN) pip install --quiet --no-deps --target $@ 'opencv-python-headless>=5,<6'

# Its install script would only fetch the CUDA libraries.
$(VENV)/node: | $(VENV)/bin/python
	$(NPM) install --silent --ignore-scripts --prefix $@ onnxruntime-node

$(VENV)/.has-core: setup.cfg | $(VENV)/bin/python
	$(RUN) pip install --quiet '$(TORCH)' --editable .
	touch $@

$(VENV)/.has-%: setup.cfg | $(VENV)/bin/python
	$(RUN) pip install --quiet '$(TORCH)' --editable '.[$*]'
	touch $@
