PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-core test-notebooks test-playground notebooks playground lint lint-web

demo: .venv/base
	$(BIN)/gradwalk xor

test: .venv/dev
	$(BIN)/python -m pytest -n auto -m "not notebook and not site"

test-core: .venv/dev
	$(BIN)/python -m pytest -q -m "not slow" tests/autograd/core

test-notebooks: .venv/dev
	$(BIN)/python -m pytest -m notebook

test-playground: .venv/dev playground
	$(BIN)/python -m pytest -m site

playground: node_modules/.installed | $(BIN)/python
	$(BIN)/python playground/build.py

notebooks: .venv/dev
	$(BIN)/jupyter lab --notebook-dir=. notebooks/01-chain-rule.ipynb

# The checkers cannot follow the mapping in pyproject.toml, so they get a folder with the installed names.
lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typing/gradwalk
	ln -sfn ../../../autograd ../../../nn build/typing/gradwalk/
	ln -sfn ../../playground build/typing/
	$(BIN)/mypy
	PYTHONPATH=build/typing $(BIN)/lint-imports --no-cache

lint-web: node_modules/.installed
	npx --no -- eslint .

node_modules/.installed: package.json
	npm install --ignore-scripts --no-audit --no-fund
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --prefer-binary -e ".[fast]"
	touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --prefer-binary -e ".[dev]"
	touch $@ .venv/base
