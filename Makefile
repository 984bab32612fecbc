PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -q -n auto --dist worksteal

PREBUILT := imgkmeans/runtime/prebuilt
IMAGES ?= examples/images
WINDOWS_TESTS ?= tests/runtime tests/batch tests/io tests/cli

.PHONY: demo test test-shipped test-compile test-torch test-pipelines test-windows test-arm lint benchmark wheel clean

demo: $(VENV)/installed
	$(BIN)/imgkmeans quantize examples/images/coffee.png --colors 16 -o build/demo/ --force

# Workers that start far apart seldom compile the same kernel at the same time.
test: $(VENV)/installed-dev
	$(PYTEST)

# The tasks on the code that users run, without bounds checks, and built for other systems too.
test-shipped: $(VENV)/installed-dev
	IMGKMEANS_BOUNDS_CHECKS=0 $(PYTEST) --cross-compile \
		tests/quantization tests/segmentation tests/masks tests/core/test_every_algorithm.py

test-compile: $(VENV)/installed-dev
	$(BIN)/pytest -q --compile tests/cli/commands/test_compile.py

test-torch: $(VENV)/installed-dev
	$(BIN)/python -m pip install -q torch==2.13.0 transformers
	$(BIN)/pytest -q tests/test_transforms.py tests/test_torch.py tests/features/test_learned.py

# In an environment of its own, since conda-forge has torchvision without gigabytes of CUDA.
test-pipelines:
	micromamba create -q -y -p "$(CURDIR)/build/vision" -c conda-forge python=3.11 pip 'torchvision=*=cpu*'
	build/vision/bin/python -m pip install -q -e . albumentations hypothesis pytest
	build/vision/bin/python -c "import torchvision.transforms.v2"
	build/vision/bin/python -m pytest -q tests/test_pipelines.py

# Under Wine. WINDOWS_TESTS=tests runs the whole suite. A Dask cluster cannot start there: it waits
# for the coarse ticks of Windows's clock.
test-windows: build/windows/installed
	.ci/windows-python -m pytest -q -n auto --dist worksteal $(WINDOWS_TESTS) \
		--ignore tests/cli/run/test_cluster.py
	$(BIN)/pytest -q --emulated windows tests/test_emulated.py

# Under QEMU.
test-arm: build/arm/installed
	IMGKMEANS_BOUNDS_CHECKS=0 $(PYTEST) --emulated arm tests/test_emulated.py

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[benchmarks]"
	$(BIN)/python benchmarks/quantization.py "$(IMAGES)"

# Builds the wheel with the everyday kernels in it, installs it into a clean environment, and checks
# that the main job, away from the source, compiles nothing.
wheel: $(VENV)/installed
	rm -rf dist build/wheel $(PREBUILT)
	IMGKMEANS_CODE=portable IMGKMEANS_CACHE_DIR="$(CURDIR)/$(PREBUILT)" $(BIN)/imgkmeans compile
	$(BIN)/python -m pip wheel -q --no-deps -w dist .
	rm -rf $(PREBUILT)
	$(PYTHON) -m venv build/wheel
	build/wheel/bin/python -m pip install -q dist/*.whl
	cd build/wheel && IMGKMEANS_CACHE_DIR=cache \
		bin/imgkmeans quantize ../../examples/images -c 16 -o out/ --report out/report.html
	test ! -e build/wheel/cache

clean:
	rm -rf $(VENV) build dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@

build/windows/installed build/arm/installed: build/%/installed: .ci/install $(VENV)/installed-dev
	.ci/install $* $(BIN)
	touch $@
