ARGS ?= --algo=a2c --env_name=CartPole-v1
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
QUICK_TESTS := tests/test_architecture.py tests/config tests/ops tests/runs tests/replay/test_buffer.py \
	tests/networks/test_heads.py tests/networks/test_memory.py tests/training/test_updater.py

# uv installs no bytecode, so each of the tests' many processes would compile TensorFlow anew.
unexport PYTHONDONTWRITEBYTECODE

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

# Each of the two processes has one core, so NumPy's further threads would only wait for each other.
test: .venv/installed-dev
	$(MAKE) --jobs=2 --no-print-directory lint .venv/imported
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q --numprocesses=2 --dist=worksteal

format: .venv/installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(PIP) --editable .
	touch $@

# uv installs these hundred packages in a third of the time that pip takes.
.venv/installed-dev: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(PIP) uv
	$(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python \
		--constraint constraints.txt --editable ".[dev]"
	touch $@ .venv/installed

# The first import writes the bytecode. That takes as long as mypy, which leaves a core free for it.
.venv/imported: .venv/installed-dev
	$(BIN)/python -m pytest -qqq --collect-only
	touch $@
