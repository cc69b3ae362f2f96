# `make lint` runs every linter, and `make format` formats the C code.

C_FILES = $(sort $(shell find common $(wildcard $(PROGRAMS)) tests -name node_modules -prune -o -name '*.[ch]' -print))
JS_FILES = $(wildcard webr-dispatch/console/*.js tests/clients/*.js tests/lint/*.js)

.PHONY: lint format

lint: dependencies-lint
	@$(MAKE) $(IN_PARALLEL) --keep-going lint-format lint-scripts lint-structure \
		$(addprefix tidy/,$(filter %.c,$(C_FILES)))

.PHONY: lint-format lint-scripts lint-structure

lint-format:
	@clang-format-22 --dry-run --Werror $(C_FILES)

lint-scripts: tests/lint/node_modules/.package-lock.json
	@$(PYTHON) -m flake8 tests
	@shellcheck .ci/run scripts/*
	@tests/lint/node_modules/.bin/eslint --config tests/lint/eslint.config.js --max-warnings 0 $(JS_FILES)

lint-structure: dependencies-lint
	@$(PYTHON) tests/lint/check_structure.py common $(PROGRAMS)

# `make tidy/FILE.c` checks one file.
tidy/%:
	@clang-tidy-22 --quiet $* -- $(SOURCE_FLAGS) -fno-caret-diagnostics

format:
	@clang-format-22 -i $(C_FILES)
