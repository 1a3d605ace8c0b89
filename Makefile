PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# Debian 12's, and the newest for which every pin has a wheel.
OLDEST_AND_NEWEST_PYTHON := 3.11.2 3.14

.PHONY: venv demo test manual docs lint pins

venv: .venv/.installed

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed-for-use: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv. On Linux, torch brings gigabytes of CUDA: README.md says how to avoid that."
	$(INSTALL) .
	touch $@

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[dev]"
	touch .venv/.installed-for-use $@

demo: .venv/.installed-for-use
	$(BIN)/drnflow demo

# Compiled first, as many tests start a process, and Python may be told to keep no bytecode.
test: venv
	$(BIN)/python -m compileall -q drnflow
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# The manual's examples, the docstrings' and the notebooks.
manual: venv
	$(BIN)/pytest --numprocesses 2 -m manual

# The manual as a site. A broken link is a warning, and any warning fails.
docs: venv
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --quiet docs build/docs
	@echo "Open build/docs/index.html"

lint: venv
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Reads only the packages' metadata, and needs neither Python to be installed.
pins: venv
	for version in $(OLDEST_AND_NEWEST_PYTHON); do \
	  $(BIN)/uv pip compile pyproject.toml --all-extras --constraint constraints.txt --quiet \
	    --python-version $$version --no-python-downloads --only-binary :all: >/dev/null || exit 1; \
	done
