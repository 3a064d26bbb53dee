PYTHON ?= python3
VENV ?= .venv
# Add `deep` or `dask` to run their tests as well: make test EXTRAS=dev,graph,deep,dask
EXTRAS ?= dev

BIN := $(VENV)/bin
comma := ,
BASE_INSTALL := $(VENV)/installed
EXTRAS_INSTALL := $(VENV)/installed-$(subst $(comma),-,$(EXTRAS))
PAPER_CONFIGS := frec_uci fcesqp_uci
OTHER_CONFIGS := frec_sizes leaderboard leaderboard_quadratic leaderboard_small frec_deep fcesqp_readings fcesqp_phi

.PHONY: quickstart test test-slow lint docs bench quality reproduce

quickstart: $(BASE_INSTALL)
	@$(BIN)/ensemble run configs/quickstart.yaml

test: $(EXTRAS_INSTALL)
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

test-slow: $(EXTRAS_INSTALL)
	$(BIN)/pytest -m slow

lint: $(EXTRAS_INSTALL)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Warnings are errors. --fresh-env makes an incremental build report them all again.
docs: $(VENV)/installed-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs --doctree-dir build/doctrees . build/docs
	@echo "Open build/docs/index.html"

# PARTS selects parts by name: make bench PARTS="small protocols"
bench: $(VENV)/installed-bench-graph-hdf5-parquet
	$(BIN)/python -m benchmarks $(PARTS)

quality: $(BASE_INSTALL)
	$(BIN)/python -m benchmarks.quality
	$(BIN)/python -m benchmarks.constants

# Recomputes every experiment and rewrites results/pinned. An interrupted run resumes.
reproduce: $(VENV)/installed-deep-graph $(addprefix reproduce-,$(PAPER_CONFIGS) $(OTHER_CONFIGS))
	rm -r results/.reproduce

reproduce-%: $(VENV)/installed-deep-graph
	$(BIN)/ensemble run configs/$*.yaml --out results/.reproduce/$* > /dev/null
	$(BIN)/ensemble pin results/.reproduce/$* --out results/pinned/$*
	$(BIN)/ensemble table results/pinned/$* --format markdown > results/pinned/$*/tables.md
	$(BIN)/ensemble report results/pinned/$*

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(BASE_INSTALL): pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$(subst -,$(comma),$*)]"
	@touch $@
