# `make docs` regenerates the tables of docs/configuration.md from the settings tables in common/core/config.

.PHONY: docs

docs: $(BUILD)/tools/generate_configuration_reference
	@$< docs/configuration.md > $(BUILD)/configuration.md
	@cp $(BUILD)/configuration.md docs/configuration.md
