PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev
SCALE ?= 200
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test test-thorough test-processes test-overflow test-slow test-small test-frameworks test-install test-scipy test-skimage test-release fuzz lint docs bench

demo: $(VENV)/installed
	$(BIN)/python examples/demo.py build/demo.png

test: $(VENV)/installed
	$(BIN)/python -m pytest -n auto $(ARGS)

test-frameworks: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[cuda,torch,jax]" $(PINS)
	VICINAL_TEST_REQUIRE=cuda.core,torch,jax $(BIN)/python -m pytest -n auto -k 'cuda or torch or jax or training' $(ARGS)

test-thorough: $(VENV)/installed
	$(BIN)/python -m pytest -n auto -m 'thorough and not (slow or alone or processes)' $(ARGS)

test-processes: $(VENV)/installed
	$(BIN)/python -m pytest -n auto -m processes $(ARGS)

test-overflow: $(VENV)/installed
	$(BIN)/python -m pytest -m alone -k 'cpu and (erode or box_mean or integral or not offsets)'

test-slow: $(VENV)/installed
	$(BIN)/python -m pytest -n auto -m slow
	$(BIN)/python -m pytest -m alone

test-small: $(VENV)/installed
	VICINAL_TEST_SMALL=1 $(BIN)/python -m pytest -n auto -k opencl

test-install: $(VENV)/installed
	$(BIN)/python -m pytest -n auto -m install $(ARGS)

fuzz: $(VENV)/installed
	VICINAL_TEST_SCALE=$(SCALE) $(BIN)/python -m pytest -n auto -m '' tests/test_fuzz.py tests/test_parsers.py tests/io/test_round_trips.py tests/io/test_gdal.py tests/ops/test_widening.py $(ARGS)

test-scipy: $(VENV)/installed
	$(BIN)/python tests/support/scipy_suite.py

# The wheels of scikit-image after this one come without their tests.
test-skimage: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --upgrade --target build/skimage scikit-image==0.25.2
	PYTHONPATH=$(CURDIR)/build/skimage $(BIN)/python tests/support/skimage_suite.py

test-release: $(VENV)/installed
	$(BIN)/python tests/support/release.py $(ARGS)

lint: $(VENV)/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[docs]"
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/site
	@echo "Open build/site/index.html"

bench: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[bench]"
	$(BIN)/python benchmarks/run.py $(ARGS)

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$(EXTRAS)]"
	touch $@
