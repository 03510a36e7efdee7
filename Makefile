PYTHON ?= python3
# A build of torch other than the default one, such as cpu or cu126.
TORCH ?=
TORCH_INDEX ?= https://download.pytorch.org/whl/$(TORCH)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install -q --no-warn-conflicts

.PHONY: demo test lint bench gpu torch
demo: .venv/installed
	$(BIN)/sensorcast demo

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed-dev
	$(BIN)/python benchmarks/run.py

gpu: .venv/installed-dev
	$(BIN)/pytest -q -m gpu
	$(BIN)/python benchmarks/run.py --gpu

$(BIN)/python:
	$(PYTHON) -m venv .venv

torch: | $(BIN)/python
ifneq ($(TORCH),)
	$(BIN)/python -m pip list --format freeze | grep -q '^torch==.*+$(TORCH)$$' || \
		$(INSTALL) --force-reinstall --index-url $(TORCH_INDEX) torch
endif

# BasicTS runs without its pins, which would hold back torch and rule out Python 3.13.
.venv/installed: setup.py requirements.txt | torch
	$(INSTALL) -r requirements.txt
	$(INSTALL) --no-deps basicts==1.1.0 -e .
	touch $@

.venv/installed-dev: requirements-dev.txt .venv/installed
	$(INSTALL) -r requirements-dev.txt
	touch $@
