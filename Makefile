PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
BENCHMARKS := $(filter-out %/common.py,$(wildcard tests/benchmarks/*.py))

.PHONY: install demo test test-slow lint docs test-docs test-benchmarks benchmark $(BENCHMARKS)

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/daemon-eval run --preset quick --fit-size 512 $(ARGS)

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -m 'not slow'

test-slow: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/sphinx-build --fail-on-warning --keep-going --quiet docs build/site

# Installs a wheel in a new environment, and runs the docs' examples there on real models.
test-docs: install
	$(BIN)/pytest tests/docs/run_guide.py tests/docs/run_examples.py

# CTranslate2 is one of the samplers that the benchmarks compare ours with.
.venv/peers-installed: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt ctranslate2
	touch $@

# Runs every benchmark at its smallest size, two at a time, to check that it still works.
test-benchmarks: .venv/peers-installed
	$(MAKE) --no-print-directory --jobs 2 --output-sync --keep-going $(BENCHMARKS)

$(BENCHMARKS):
	OMP_NUM_THREADS=1 $(BIN)/python $@ --tiny

benchmark: .venv/peers-installed
	for name in sampling searching metrics interfaces harness scaling features int8; do \
		$(BIN)/python tests/benchmarks/$$name.py || exit; \
	done
