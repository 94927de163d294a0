# Each target first sets up .venv, which is rebuilt when pyproject.toml changes.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SM ?= 90

.PHONY: setup demo test emulate lint zip

setup: $(VENV)/.ready

$(VENV)/.ready: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info[:2] in ((3, 11), (3, 13)) else "Blender is published for Python 3.11 and 3.13 only. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(TORCH) --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/viewsmith demo

test: setup
	$(BIN)/python -m pytest

# The GPU's tests on an emulated card of compute capability SM. It needs Linux and gcc.
emulate: setup
	$(BIN)/python -m pytest -p gpu_emulator.plugin --sm $(SM) tests/emulated tests/kernels tests/splats/test_splat_kernels.py

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

zip: setup
	$(BIN)/python build_addon.py
