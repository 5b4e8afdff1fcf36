# Needs only Python 3.11 or newer and make. Pass options on with ARGS, as in `make bench ARGS="route --seconds 2"`.
PYTHON ?= python3
UV := $(if $(shell uv --version 2>/dev/null),uv,.tools/uv/bin/uv)
BIN := .venv/bin
READY := .venv/.synced
CORES := $(shell getconf _NPROCESSORS_ONLN)
# Many tests wait for servers, so there are more workers than cores. A file's tests share their servers, and one worker.
WORKERS ?= $(shell expr 2 '*' $(CORES))
PYTEST := $(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile --postgres-follows
# On PostgreSQL only the in-process tests run again: the others bring their own database or use none.
ON_POSTGRES := $(BIN)/python -m tests.support.with_postgres $(PYTEST) --database-tests-only --numprocesses $(CORES)
# Tests with real servers and browsers can time out while others use the cores, so those that fail run once more, alone.
AGAIN := --last-failed --last-failed-no-failures none --numprocesses 0

# Without .pyc files, each command takes three times as long to start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench drills messages

demo: $(READY)
	$(BIN)/routingplane demo $(ARGS)

test: $(READY)
	unset DATABASE_URL REDIS_URL; $(PYTEST) $(ARGS) || $(PYTEST) $(AGAIN) $(ARGS)
	unset REDIS_URL; $(ON_POSTGRES) $(ARGS) || $(ON_POSTGRES) $(AGAIN) $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run --settings tests.settings

bench: $(READY)
	UV=$(UV) $(BIN)/python -m benchmarks $(ARGS)

drills: $(READY)
	$(BIN)/python -m tests.drills $(ARGS)
	$(if $(ARGS),,unset DATABASE_URL REDIS_URL; $(BIN)/pytest --quiet tests/drills/rolling_upgrade.py)

# Needs GNU gettext. The compiled catalogue is committed, so that nothing else does.
messages: $(READY)
	$(BIN)/python -m routingplane.locale.update

$(READY): pyproject.toml uv.lock | $(filter .tools/%,$(UV))
	$(UV) sync --frozen --python $(PYTHON)
	touch $@

.tools/uv/bin/uv:
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv
