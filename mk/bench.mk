# `make bench` measures every path, and `make bench BENCH='single fanout --rounds 3'` those named.

LOAD_TOOL = $(BUILD)/tools/webr-load

.PHONY: bench

bench: dependencies-bench
	@$(MAKE) $(IN_PARALLEL) --silent all $(LOAD_TOOL)
	@WEBR_BIN=$(BUILD)/bin PYTHONPATH=tests $(PYTHON) -m bench $(BENCH)

$(LOAD_TOOL): $(call objects,$(call sources,tests/bench/tool)) $(call archive,common)
	@$(call link,$^)
