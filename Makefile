PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-slow test-backends lint

demo: $(BIN)/tfpipe
	$(BIN)/tfpipe demo

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

test-slow: $(INSTALLED)
	$(BIN)/pytest -n 2 -m slow

test-backends: $(INSTALLED)
	KERAS_BACKEND=jax $(BIN)/pytest -n 2 tests/models tests/decoding tests/callbacks
	KERAS_BACKEND=torch $(BIN)/pytest -n 2 tests/models tests/decoding tests/callbacks

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/tfpipe: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable .
	touch $@

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@
