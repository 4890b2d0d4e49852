PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint docs test-docs benchmark

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/daemon-eval run --preset quick $(ARGS)

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/sphinx-build --fail-on-warning --keep-going --quiet docs build/site

# Installs a wheel in a new environment, and runs the docs' examples there on real models.
test-docs: install
	$(BIN)/pytest tests/docs/run_examples.py

benchmark: install
	$(BIN)/pip install --quiet ctranslate2
	for name in sampling searching metrics interfaces harness wide; do \
		$(BIN)/python tests/benchmarks/$$name.py || exit; \
	done
