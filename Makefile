PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# Only what is imported gets compiled, and only once. Compiling everything would add a minute to the install.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint

demo: .venv/has-train
	$(BIN)/edgefish demo --overwrite

# Without the servers, which need Debian or Ubuntu, the tests that use them skip and say so.
# Two test processes share the cores, so each library takes one thread. Where a test asks for more, idle ones sleep.
test: .venv/has-dev
	-.ci/install-servers
	ORT_INTRA_OP_NUM_THREADS=1 OMP_NUM_THREADS=1 OMP_WAIT_POLICY=PASSIVE \
		$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# PyTorch and its CUDA libraries are 5 GB, which uv unpacks on all cores, and only once on a machine.
.venv/has-%: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python .venv --editable ".[$*]"
	touch $@
