# `make dependencies-PURPOSE` installs its missing packages. The targets that need it then build in a second make.
# PYTHON=... selects an interpreter that already has tests/requirements.txt, instead of build/venv.

VENV := build/venv
PYTHON ?= $(VENV)/bin/python
NODE_VERSION := 26
JOBS ?= $(shell nproc)
IN_PARALLEL = --no-print-directory --output-sync=target $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))

.PHONY: venv check-node

dependencies-%:
	@scripts/install-dependencies $*

dependencies-bench dependencies-lint dependencies-test: $(if $(filter $(VENV)/bin/python,$(PYTHON)),venv)
dependencies-lint dependencies-test: check-node

venv: $(VENV)/.installed

$(VENV)/.installed: tests/requirements.txt .python-version
	@scripts/create-venv $(VENV)
	@touch $@

check-node:
	@node -e 'process.exit(parseInt(process.versions.node) < $(NODE_VERSION) ? 1 : 0)' 2>/dev/null || \
	    { echo "Node.js $(NODE_VERSION) or later is required, as node and npm on the PATH." >&2; exit 1; }

# npm writes this file last, so an interrupted installation is repeated.
%/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci --ignore-scripts --no-audit --no-fund
