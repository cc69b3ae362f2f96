# Small programs that scenario tests drive: tests/tools/NAME.c becomes $(BUILD)/tools/NAME.

.PHONY: tools

tools: $(patsubst tests/tools/%.c,$(BUILD)/tools/%,$(wildcard tests/tools/*.c))

$(BUILD)/tools/%: $(BUILD)/obj/tests/tools/%.o $(call archive,common)
	@$(call link,$^)

.PHONY: test-tools

test-programs: test-tools

test-tools: dependencies-test
	@$(MAKE) $(IN_PARALLEL) tools
