# `make test` is what CI runs. PYTEST_FLAGS go to pytest, as in `make test-scenario PYTEST_FLAGS='-k retry'`.

UNIT_TESTS = $(patsubst tests/unit/%.c,%,$(wildcard tests/unit/*/test_*.c))
NPM_CLIENTS := tests/clients/node_modules/.package-lock.json
PYTEST = WEBR_BIN=$(BUILD)/bin MAKEFLAGS= $(PYTHON) -m pytest -q
# Scenario tests mostly wait, so more of them run at once than there are cores.
TEST_JOBS ?= $(shell echo $$(($(JOBS) + 3)))

.PHONY: test test-unit test-scenario test-long test-programs upgrade-snapshot

test: dependencies-test
	@$(MAKE) --no-print-directory lint
	@$(MAKE) --no-print-directory SANITIZE=1 test-unit
	@$(MAKE) --no-print-directory SANITIZE=1 test-scenario

test-unit:
	@$(MAKE) $(IN_PARALLEL) --keep-going $(UNIT_TESTS:%=unit/%)

unit/%: $(BUILD)/unit/%
	@$<

test-scenario: test-programs
	@$(PYTEST) -n $(TEST_JOBS) $(PYTEST_FLAGS)

test-long: test-programs
	@$(PYTEST) -m long $(PYTEST_FLAGS)

# Regenerates tests/data/upgrade-*.tar.xz with a build of the previous release.
upgrade-snapshot: dependencies-test
	@$(PYTEST) -m long tests/upgrade/generate_snapshot.py

test-programs: dependencies-test
	@$(MAKE) $(IN_PARALLEL) all $(LOAD_TOOL) $(NPM_CLIENTS)
