PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-slow test-backends lint docs

demo: $(BIN)/tfpipe
	$(BIN)/tfpipe demo

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

test-slow: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist worksteal -m slow

test-backends: $(INSTALLED)
	KERAS_BACKEND=jax $(BIN)/pytest -n 2 --dist worksteal -m any_backend tests/qa tests/summarize tests/training
	KERAS_BACKEND=torch $(BIN)/pytest -n 2 --dist worksteal -m any_backend tests/pretrained tests/qa tests/summarize tests/training

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/mkdocs build --strict

# Only what the demo needs. uv takes half of pip's time, but does not know the mirrors in pip's configuration.
$(BIN)/tfpipe: pyproject.toml
	@echo "Installing tfpipe and TensorFlow into .venv. This happens once."
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --python .venv --compile-bytecode --editable . || $(BIN)/python -m pip install --editable .
	$(BIN)/python -m compileall -q tfpipe
	touch $@

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@
