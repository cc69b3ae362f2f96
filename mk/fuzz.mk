# `make fuzz` runs each target in tests/fuzz for FUZZ_SECONDS; `make fuzz/json` runs one. Failing inputs and the
# corpus are saved under build/fuzz.

FUZZ_SECONDS ?= 600
FUZZ_TARGETS = $(basename $(notdir $(wildcard tests/fuzz/*.c)))

.PHONY: fuzz fuzzers

fuzz: fuzzers
	@$(MAKE) $(IN_PARALLEL) --keep-going $(FUZZ_TARGETS:%=fuzz/%)

fuzzers: dependencies-fuzz
	@$(MAKE) $(IN_PARALLEL) SANITIZE=1 BUILD=build/fuzz CC=clang-22 WARNINGS= \
		CFLAGS='-O1 -g -fsanitize=fuzzer-no-link' $(FUZZ_TARGETS:%=build/fuzz/fuzzers/%)

$(BUILD)/fuzzers/%: $(BUILD)/obj/tests/fuzz/%.o $(call archive,gerouter) $(call archive,common)
	@$(call link,-fsanitize=fuzzer $^)

fuzz/%: $(if $(filter 0,$(MAKELEVEL)),fuzzers)
	@mkdir -p build/fuzz/corpus/$*
	build/fuzz/fuzzers/$* -max_total_time=$(FUZZ_SECONDS) -timeout=10 -verbosity=0 -print_final_stats=1 \
		-artifact_prefix=build/fuzz/$*- build/fuzz/corpus/$* tests/fuzz/seeds/$*
