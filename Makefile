PYTHON ?= python3
BIN := .venv/bin

.PHONY: report results test test-slow test-brian test-slurm sanitize lint setup

# For example: make report ARGS="--configfile config/gpu.yaml"
report: setup
	$(BIN)/snakemake --cores 8 report $(ARGS)

results: setup
	$(BIN)/fusebench results reports/published --out docs/fusebench/results.md

# The tests start hundreds of processes on shared cores, so bytecode is kept and idle threads sleep.
test: export PYTHONDONTWRITEBYTECODE =
test: export OMP_WAIT_POLICY = passive
test: export OPENBLAS_THREAD_TIMEOUT = 4
test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow" $(ARGS)

test-slow:
	$(MAKE) test ARGS="-m slow $(ARGS)"

# Brian2's own tests, from the installed package. For example: make test-brian ARGS="--on cpu"
test-brian: setup
	$(BIN)/python -m tests.support.brian_suite --numprocesses 2 $(ARGS)

sanitize: sanitize-memcheck sanitize-racecheck

# Without memory pools, each array has bounds of its own. Host backtraces would keep Python's frames alive.
# By default the sanitizer gives up after 10 s, which the imports can take, and then checks nothing.
sanitize-%: setup
	PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool $* --error-exitcode 1 --report-api-errors no \
		--launch-timeout 600 --show-backtrace device --kernel-name-exclude kns=at6native --kernel-name-exclude kns=cub \
		$(BIN)/python -m pytest -q -m "gpu and not pooled" $(or $(ARGS),tests/spikefuse)

# The plugin needs a newer NumPy than the pins, so it is layered over them.
test-slurm: setup
	$(BIN)/pip install --quiet --upgrade --no-deps --target .venv/slurm/site-packages -r envs/slurm.txt
	PYTHONPATH="$(CURDIR)/.venv/slurm/site-packages" $(BIN)/pytest tests/workflow/test_slurm.py $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow/rules
	$(BIN)/snakemake --lint

setup: .venv/installed

.venv/installed: envs/requirements.txt envs/development.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("Python 3.11 or 3.12 is needed: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r envs/requirements.txt -r envs/development.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@
