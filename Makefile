PYTHON ?= python3
BIN := .venv/bin
PACKAGES := cli dmd gpca kernels reference

.PHONY: demo test lint bench gpu-report clean

demo: .venv-demo/installed
	.venv-demo/bin/gramstream demo

test: .venv/installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(call as_package,MYPYPATH,$(CURDIR)/$(BIN)/mypy --config-file $(CURDIR)/pyproject.toml \
		--cache-dir $(CURDIR)/.mypy_cache $(PACKAGES:%=-p gramstream.%))

bench: .venv/installed
	cd asv_bench && export PATH="$(CURDIR)/$(BIN):$$PATH" && asv machine --yes \
		&& asv run --python=same --set-commit-hash $$(git rev-parse HEAD) $(if $(ONLY),--bench '$(ONLY)') \
		&& asv publish

# Runs in the Python at hand, and installs nothing.
gpu-report:
	$(call as_package,PYTHONPATH,cd $(CURDIR) && $(PYTHON) -m asv_bench.gpu_report $(ARGS))

clean:
	find . -name __pycache__ -not -path './.venv*' -prune -exec rm -r {} +
	rm -rf .venv .venv-demo .mypy_cache build dist *.egg-info

.venv/installed: EXTRA := dev
.venv-demo/installed: EXTRA := cli
%/installed: setup.cfg
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet --editable '.[$(EXTRA)]'
	touch $@

# Run $(2) with a folder on the search path $(1), in which "gramstream" links to this checkout.
as_package = links=$$(mktemp -d) && trap 'rm -r "$$links"' EXIT && ln -s "$(CURDIR)" "$$links/gramstream" \
	&& export $(1)="$$links$${$(1):+:$$$(1)}" && cd "$$links" && $(2)
