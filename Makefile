PYTHON ?= python3
BIN := .venv/bin

IMAGES ?= examples/images

.PHONY: demo test lint benchmark wheel clean

demo: .venv/installed
	$(BIN)/imgkmeans quantize examples/images/coffee.png --colors 16 -o build/demo/ --force

# Workers that start far apart seldom compile the same kernel at the same time.
test: .venv/installed-dev
	$(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[benchmarks]"
	$(BIN)/python benchmarks/quantization.py "$(IMAGES)"

# Builds the wheel, installs it into a clean environment, and runs the main job away from the source.
wheel: | $(BIN)/python
	rm -rf dist build/wheel
	$(BIN)/python -m pip wheel -q --no-deps -w dist .
	$(PYTHON) -m venv build/wheel
	build/wheel/bin/python -m pip install -q dist/*.whl
	cd build/wheel && bin/imgkmeans quantize ../../examples/images -c 16 -o out/ --report out/report.html

clean:
	rm -rf .venv build dist

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@
