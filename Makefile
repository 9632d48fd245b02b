# Each target sets up what it needs in $(VENV). ARGS goes to the target's command:
#   make test ARGS="-k formula"    make demo ARGS="--port 8100"    make soak ARGS="--jobs 1500 --seed 7"

PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
VENV ?= .venv
# Most tests wait for other processes, so more test processes than cores pay off.
TEST_PROCESSES ?= 4

BIN := $(VENV)/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
comma := ,

# Tests start hundreds of processes, and each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench soak clean

demo: $(VENV)/installed-all
	@exec $(BIN)/python manage.py demo $(ARGS)

test: $(VENV)/installed-test
	$(BIN)/python -m pytest -n $(TEST_PROCESSES) --dist loadfile --no-loadscope-reorder $(ARGS)

# All of them run, even if one fails.
lint: $(VENV)/installed-test+lint
	@status=0; for check in "ruff check ." "ruff format --check ." mypy "lint-imports --no-logo" \
		"python manage.py makemigrations --check --dry-run"; do \
		echo "$$check"; $(BIN)/$$check || status=1; \
	done; exit $$status

# It builds an environment of its own, with the peers.
bench:
	$(PYTHON) -m benchmarks $(ARGS)

soak: $(VENV)/installed-test
	$(BIN)/python -m tests.soak $(ARGS)

clean:
	rm -rf $(VENV) example_project/var

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "Python 3.11 or newer is needed: make PYTHON=/path/to/python" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

# The file's name lists the extras, joined by "+".
$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(PIP_INSTALL) --editable ".[$(subst +,$(comma),$*)]"
	$(if $(findstring test,$*),$(PIP_INSTALL) --no-deps django-celery-beat)
	@touch $@
