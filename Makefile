PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin

.PHONY: demo test test-install test-oldest lint bench papers

demo: .venv/has-package
	$(BIN)/python examples/demo.py

# Each core has a pytest worker, so these libraries' own threads would only wait for each other.
test test-oldest: export OMP_NUM_THREADS = 1
test test-oldest: export OPENBLAS_NUM_THREADS = 1

test: .venv/has-test
	$(BIN)/python -m pytest -q -n auto --dist worksteal

# As a new user: the wheel alone in an empty environment, outside the checkout.
test-install:
	PYTHON=$(PYTHON) bash .ci/test-install

# The tests again, on the oldest release of each dependency that pyproject.toml allows.
test-oldest:
	PYTHON=$(PYTHON) bash .ci/test-oldest

lint: .venv/has-lint .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One part alone: make bench PARTS=speed
bench: .venv/has-bench
	$(BIN)/python -m benchmarks --data $(DATA) $(PARTS)

# Resumes where it stopped. One part alone: make papers PARTS=rueping
papers: .venv/has-package
	$(BIN)/python -m papers --data $(DATA) $(PARTS)

.venv/has-package: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q "pip>=25.1"
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/has-%: .venv/has-package
	$(BIN)/python -m pip install -q --group $*
	touch $@
