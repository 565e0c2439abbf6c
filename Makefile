PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/has-train
	$(BIN)/edgefish demo --overwrite

# Without the servers, which need Debian or Ubuntu, the tests that use them skip and say so.
# Two test processes share the cores, so PyTorch's idle threads must sleep instead of spinning.
test: .venv/has-dev
	-.ci/install-servers
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/has-%: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
