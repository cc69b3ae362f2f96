# `make run` shows the sample, and `make run CONFIG=file` runs a configuration of your own.

RUN_DIR ?= build/run

.PHONY: run

run: dependencies-run
	@$(MAKE) $(IN_PARALLEL) --silent all
	@exec setpriv --pdeathsig TERM scripts/run-suite '$(BUILD)/bin' '$(RUN_DIR)' '$(CONFIG:~/%=$(HOME)/%)'
