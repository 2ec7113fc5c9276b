PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
COMPILED := $(shell find src -name '*.pyx' -o -name '*.px[di]' -o -path '*/agents/*.[ch]')
PIP := $(BIN)/pip --disable-pip-version-check --quiet

.PHONY: demo test test-all test-arm64 lint web dist bench fuzz clean

demo: $(VENV)/built
	@$(BIN)/truestack demo

test: $(VENV)/dev tests/node_modules
	$(BIN)/pytest -m 'not exhaustive'

test-all: $(VENV)/dev tests/node_modules
	$(BIN)/pytest

test-arm64: dist
	TRUESTACK_ARM64=all $(BIN)/pytest -rP tests/arm64

lint: $(VENV)/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

web:
	cd web && npm ci --no-audit --no-fund && npm run check && npm run build

dist: $(VENV)/dev
	$(BIN)/python -m release

bench: $(VENV)/dev tests/node_modules
	$(BIN)/python -m benchmarks

fuzz: $(VENV)/dev
	$(BIN)/python -m fuzz

clean:
	rm -rf $(VENV) build dist tests/node_modules web/node_modules
	find src -name '*.so' -delete

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/built: pyproject.toml setup.py $(COMPILED) | $(BIN)/python
	@echo "Building truestack into $(VENV), which takes a minute or two"
	@$(PIP) install --editable .
	@$(BIN)/python -m compileall -q src
	@touch $@

$(VENV)/dev: pyproject.toml setup.py $(COMPILED) | $(BIN)/python
	$(PIP) install --editable '.[dev,fleet,numba]'
	$(BIN)/python -m compileall -q src
	@touch $@ $(VENV)/built

tests/node_modules: tests/package.json
	@if command -v npm >/dev/null; then \
	    cd tests && npm install --no-package-lock --no-audit --no-fund --loglevel=error && touch node_modules; \
	else \
	    echo "Node is not installed, so its tests will be skipped. Get it from https://nodejs.org/en/download"; \
	fi
