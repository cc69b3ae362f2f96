# Runs that measure memory use. `make soak OPTIONS=--help` lists the options, and likewise for capacity.

.PHONY: capacity refusals soak

capacity refusals soak: dependencies-bench
	@$(MAKE) $(IN_PARALLEL) --silent all $(LOAD_TOOL)
	@WEBR_BIN=$(BUILD)/bin PYTHONPATH=tests $(PYTHON) -m bench.$@ $(OPTIONS)
