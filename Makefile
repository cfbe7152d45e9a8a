# Each target makes the virtual environment that it needs. For another interpreter: make test PYTHON=python3.13
PYTHON ?= python3
DEV := .venv/bin
TRAINERS_VENV := .venv-trainers
TRAINERS_PYTHON ?= $(TRAINERS_VENV)/bin/python

.PHONY: demo test lint test-system test-trainers bench accuracy generated clean

demo: .venv-demo/installed
	.venv-demo/bin/alerter demo

test: lint
	$(DEV)/pytest --numprocesses=auto --maxprocesses=4

lint: .venv/installed
	$(DEV)/ruff check
	$(DEV)/ruff format --check
	$(DEV)/mypy
	$(DEV)/lint-imports

# Real systemd, Slurm, Alertmanager and a hung mount. Needs root, and the packages that .ci/run installs.
test-system: .venv/installed
	$(DEV)/pytest -m system --numprocesses=2 tests/system

# Real jobs of Transformers, Lightning and torchrun. To use an interpreter that has them, set TRAINERS_PYTHON.
test-trainers: .venv/installed $(if $(filter $(TRAINERS_VENV)/%,$(TRAINERS_PYTHON)),$(TRAINERS_VENV)/installed)
	TRAINERS_PYTHON=$(TRAINERS_PYTHON) $(DEV)/pytest -m trainers --numprocesses=2 --dist=loadfile tests/trainers

# Needs mtail and strace on PATH.
bench: .venv/installed
	$(DEV)/python -m benchmarks $(ONLY)

# Scores labelled logs: make accuracy LOGS=folder [AGAINST=revision]
accuracy: .venv/installed
	$(DEV)/python -m benchmarks.accuracy $(LOGS) $(if $(AGAINST),--against $(AGAINST))

# The files that are made from the code, and that a test holds to it.
generated: .venv/installed
	$(DEV)/alerter check --schema > config.schema.json
	$(DEV)/python -c 'from alerter.daemon import unit; print(unit.user_unit(), end="")' > systemd/user/alerter.service
	$(DEV)/python -c 'from alerter.daemon import unit; print(unit.system_unit(), end="")' > systemd/system/alerter.service

clean:
	rm -rf .venv .venv-demo $(TRAINERS_VENV)

# Compiling all of torch would take longer than the tests do.
$(TRAINERS_VENV)/installed: tests/trainers/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --no-compile --requirement $<
	touch $@

.venv/installed: EXTRAS := [dev]
%/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "alerter needs Python 3.11+: make PYTHON=python3.11")'
	$(PYTHON) -m venv $*
	$*/bin/pip install --quiet --disable-pip-version-check --editable '.$(EXTRAS)'
	touch $@
