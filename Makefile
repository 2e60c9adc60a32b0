PYTHON ?= python3
BIN := .venv/bin
OLDEST ?= .venv-oldest
# Two processes share the test files. With more threads than one each, they only slow each other.
ONE_THREAD := OMP_NUM_THREADS=1
IN_PARALLEL := --numprocesses 2 --dist loadfile
# Reading, curation and plans, without the slow property tests or any that need torch.
QUICK := tests/core tests/sql tests/sources tests/curation tests/planning \
	tests/store/test_manifest.py \
	$(addprefix --ignore tests/,sources/formats/test_properties.py sources/mapping/test_by_column.py \
		curation/row/test_user_functions.py curation/corpus/test_splits.py)

.PHONY: demo test test-quick test-oldest lint options

demo: .venv/.installed
	$(BIN)/dataprep build sample_data/support_en.csv --max-len 1536 --overwrite

test: .venv/.installed-test
	$(ONE_THREAD) $(BIN)/pytest $(IN_PARALLEL)

test-quick: .venv/.installed-quick
	$(ONE_THREAD) $(BIN)/pytest $(IN_PARALLEL) $(QUICK)

# PYTHONPATH has it test this checkout, even if another one made $(OLDEST).
test-oldest: $(OLDEST)/.installed
	PYTHONPATH="$(CURDIR)" TRL_FOLDER="$(abspath $(OLDEST))/newest/trl" \
		$(ONE_THREAD) $(OLDEST)/bin/pytest $(IN_PARALLEL)

lint: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

options: .venv/.installed-test
	$(BIN)/python -m tools.write_options

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-quick: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[test-quick]"
	touch $@ .venv/.installed

.venv/.installed-test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	touch $@ .venv/.installed .venv/.installed-quick

$(OLDEST)/bin/python:
	$(PYTHON) -m venv $(OLDEST)

$(OLDEST)/.installed: pyproject.toml .ci/floors.py | $(OLDEST)/bin/python
	$(OLDEST)/bin/python .ci/floors.py > $(OLDEST)/floors.txt
	$(OLDEST)/bin/python -m pip install --quiet --constraint $(OLDEST)/floors.txt --editable ".[test]"
	$(OLDEST)/bin/python -m pip install --quiet --no-deps --upgrade --target $(OLDEST)/newest trl
	touch $@
