PYTHON ?= python3
ARGS ?= --algo=a2c --env_name=CartPole-v1
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
QUICK_TESTS := tests/test_architecture.py tests/config tests/ops tests/runs tests/replay/test_buffer.py \
	tests/networks/test_heads.py tests/networks/test_memory.py tests/training/test_updater.py

.PHONY: train check test lint format

train: .venv/installed
	$(BIN)/python main.py $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The maths, the settings and the layout, without training.
check: lint
	$(BIN)/python -m pytest -q $(QUICK_TESTS)

test: lint
	$(BIN)/python -m pytest -q --numprocesses=2 --dist=worksteal

format: .venv/installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@ .venv/installed
