# Every target sets up what it needs, given Python 3.11 or later.
PYTHON ?= python3
UV := $(or $(shell command -v uv 2>/dev/null),.tools/bin/uv)
BIN := .venv/bin
READY := .venv/.installed
BENCH_READY := .venv-bench/.installed
CLIENTS := tests/api/gateway/clients/programs tests/api/hooks/coding_agents
# Without npm, the tests of the gateway's Node.js clients and of the coding agents are skipped.
CLIENTS_READY := $(if $(shell command -v npm 2>/dev/null),$(CLIENTS:=/node_modules/.installed))
# One more than the cores, since tests also wait for disks and servers.
WORKERS ?= $(shell $(PYTHON) -c "import os; print(min(os.cpu_count(), 8) + 1)")
# The tests' ledgers and databases are kept in memory where there are 2 GB to spare.
SCRATCH ?= $(shell df -Pk /dev/shm 2>/dev/null | awk '$$4 + 0 > 2000000 { print "/dev/shm" }')
# The oldest and the newest that are supported. `make test` uses the machine's own.
POSTGRES_VERSIONS ?= 13 18
# To keep CI short, these tests of the layers above the SQL run only on the machine's own version.
ONE_VERSION := application/access application/actions application/limits application/rollback \
	api/console api/server infrastructure/resources/sql/facts/test_corpus.py

.PHONY: install demo test test-extended test-postgres-versions generated chaos bench lint wheel lock

install: $(READY)

demo: $(READY)
	$(BIN)/safety-ledger demo

# Tests start hundreds of processes, each far slower if it must compile the source again.
PYTEST := PYTHONDONTWRITEBYTECODE= TMPDIR=$(or $(SCRATCH),$(TMPDIR)) \
	$(BIN)/pytest -n $(WORKERS) --dist worksteal

test: $(READY)
	$(PYTEST) -m "not extended" $(ARGS)

test-extended: $(READY) $(CLIENTS_READY)
	$(PYTEST) -m extended $(ARGS)

test-postgres-versions: $(POSTGRES_VERSIONS:%=test-postgres-%)

test-postgres-%: $(READY) $(CLIENTS_READY)
	POSTGRES_VERSION=$* $(PYTEST) -m postgres $(ONE_VERSION:%=--ignore=tests/%) $(ARGS)

# A part of the long run, such as 2/10, or one seed.
SEEDS ?= 1/1
generated: $(READY)
	$(PYTEST) -q -m seeds --seeds $(SEEDS) $(ARGS)

chaos: $(READY)
	cd tests && PYTHONDONTWRITEBYTECODE= ../$(BIN)/python -m chaos $(ARGS)

bench: $(BENCH_READY)
	PYTHONDONTWRITEBYTECODE= .venv-bench/bin/python benchmarks/engines/compare.py $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: | $(UV)
	$(UV) build --python $(PYTHON) --out-dir dist

lock: | $(UV)
	$(UV) pip compile pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--generate-hashes --no-header --no-annotate --quiet --output-file requirements.lock

$(READY): requirements.lock pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) .venv
	$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode --require-hashes -r requirements.lock
	$(UV) pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@

$(BENCH_READY): requirements.lock pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) .venv-bench
	$(UV) pip install --quiet --python .venv-bench/bin/python --compile-bytecode \
		--constraints requirements.lock --group bench --editable . pytest
	touch $@

%/node_modules/.installed: %/package.json %/package-lock.json
	cd $* && npm ci --no-audit --no-fund
	touch $@

.tools/bin/uv:
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --target .tools uv \
		|| ($(PYTHON) -m venv .tools && .tools/bin/pip install --quiet uv)
