PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test lint bench gpu

demo: $(INSTALLED)
	$(BIN)/lvmodes demo

# The test processes share the cores, so their idle threads must not spin.
test: $(INSTALLED)
	OMP_WAIT_POLICY=passive $(BIN)/pytest -n auto

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.PHONY: reference
reference: $(INSTALLED)
	$(BIN)/python docs/make_reference.py > docs/reference.md

bench: $(INSTALLED)
	$(BIN)/python tests/benchmarks/main_job.py
	$(BIN)/python tests/benchmarks/readers.py
	$(BIN)/python tests/benchmarks/wide.py
	$(BIN)/python tests/benchmarks/cluster.py
	$(BIN)/python tests/benchmarks/dmd.py
	$(BIN)/python tests/benchmarks/export.py
	$(BIN)/python tests/benchmarks/report.py
	$(BIN)/python tests/benchmarks/derive.py
	$(BIN)/python tests/benchmarks/autoencoders.py
	$(BIN)/pip install --quiet -c constraints.txt -e '.[bench]'
	$(BIN)/python tests/benchmarks/diano.py

gpu: $(INSTALLED)
	$(BIN)/python tests/benchmarks/gpu.py

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=25.3'
	$(BIN)/pip install --quiet -c constraints.txt --build-constraint constraints.txt -e '.[dev]'
	touch $@
