# Each target sets up its own environment in $(VENV). It needs only Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# LightGBM's Linux wheel needs an OpenMP library that a bare machine lacks. scikit-learn's wheel carries one.
WITH_OPENMP = LD_LIBRARY_PATH="$(abspath $(VENV))/openmp$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}"
# The tests start many processes, which would each compile hedgerow's source if Python were told to keep no bytecode.
PYTEST = $(WITH_OPENMP) PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

.PHONY: demo test test-slow test-spark test-airflow lint bench

demo: $(VENV)/installed
	$(BIN)/hedgerow demo

test: $(VENV)/installed-dev
	$(PYTEST) $(TESTS)

# These compile every kernel again for each other kind of CPU.
test-slow: $(VENV)/installed-dev
	$(PYTEST) -m slow $(TESTS)

# Needs Java 17 and Debian's libblas3.
test-spark: $(VENV)/installed-dev
	$(INSTALL) --editable '.[spark]'
	$(WITH_OPENMP) $(BIN)/python -m pytest -m spark

# Airflow gets an environment of its own, as it would in production.
test-airflow: $(VENV)/installed-dev
	$(PYTHON) -m venv build/airflow
	build/airflow/bin/pip install --quiet --disable-pip-version-check apache-airflow-core==3.3.2
	$(WITH_OPENMP) AIRFLOW=$(abspath build/airflow/bin/airflow) $(BIN)/python -m pytest -m airflow

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# lleaves needs an older llvmlite than numba does, so it is installed apart.
bench: $(VENV)/installed-dev
	$(INSTALL) --editable '.[bench]'
	test -d build/lleaves || $(BIN)/python -m pip install --quiet --no-deps --target build/lleaves lleaves==1.3.0 llvmlite==0.44.0
	$(WITH_OPENMP) LLEAVES_PATH=build/lleaves $(BIN)/python -m benchmarks $(PARTS)

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(INSTALL) --editable '.[dev]'
	$(INSTALL) --no-deps hls4ml  # just for its HLS headers
	mkdir -p $(VENV)/openmp
	find "$(abspath $(VENV))" -path '*/scikit_learn.libs/libgomp*' -exec ln -sf {} $(VENV)/openmp/libgomp.so.1 \;
	touch $@
