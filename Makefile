PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint pictures performance scale memory derivatives symbolic variates mixtures bootstrap small-samples nist

demo: .venv/.package
	$(BIN)/python models/old_faithful.py

# The workers already fill the cores, so threads in BLAS or in XLA's code generator only add work.
PYTEST = OPENBLAS_NUM_THREADS=1 XLA_FLAGS="--xla_cpu_parallel_codegen_split_count=1 $$XLA_FLAGS" \
	$(BIN)/python -m pytest -q -W error -n auto --maxprocesses 8 --dist worksteal

test: .venv/.group-test
	$(PYTEST) -m "not thorough"

test-all: .venv/.group-test
	$(PYTEST)

lint: .venv/.group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

performance: .venv/.group-benchmark
	$(BIN)/python benchmarks/performance.py $(ARGS)

scale derivatives symbolic variates mixtures bootstrap small-samples: .venv/.group-benchmark
	$(BIN)/python benchmarks/$(subst -,_,$@).py

pictures: .venv/.package
	cd docs && ../$(BIN)/python ../models/animations.py && ../$(BIN)/python ../models/old_faithful_picture.py

memory: .venv/.package
	$(BIN)/python benchmarks/scale.py --memory weibull

nist: .venv/.package
	$(BIN)/python benchmarks/nist.py $(FOLDER)

.venv/.package: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.group-%: .venv/.package
	$(BIN)/python -m pip install --quiet --group $*
	touch $@
