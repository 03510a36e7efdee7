PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench gpu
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

.venv/installed: setup.py requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed-dev: setup.py requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@ .venv/installed
