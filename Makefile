PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test stress bench

demo: .venv/.installed
	$(BIN)/logitkit fit src/logitkit/examples/heart.csv "disease ~ age + sex"

test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 2 --dist loadfile

# Spark needs Java 17 or later.
stress: .venv/.installed-stress
	LOGITKIT_STRESS_PROBLEMS=5000 $(BIN)/pytest -q -n auto -rs tests/stress
	LOGITKIT_TEST_SPARK=1 $(BIN)/pytest -q tests/export -k spark

# make bench ROWS="tall table-flights". Pinned OpenBLAS kernels would slow the peers unfairly.
bench: .venv/.installed-dev
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ROWS)
	$(if $(ROWS),,env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks.features)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/.installed

.venv/.installed-stress: .venv/.installed-dev
	$(BIN)/python -m pip install --quiet --editable ".[stress]"
	touch $@
