# `make test-faults` is the full fault run alone, and `make test-split` the run on a cluster that splits.
# FAULT_SEED, FAULT_COUNT, FAULT_EVENTS and FAULT_KINDS change them.

WORKER_WITHOUT_LEDGER = $(BUILD)/tools/without-ledger/webr-worker

.PHONY: test-faults test-split

test-faults: test-programs
	@$(PYTEST) -s -m long tests/scenario/test_fault_run.py -k full_run

test-split: test-programs
	@$(PYTEST) -s -m long tests/scenario/test_fault_run.py -k split_cluster

tools: $(WORKER_WITHOUT_LEDGER)

$(WORKER_WITHOUT_LEDGER): $(call objects,webr-worker/main.c tests/faults/no_ledger.c) $(call archive,webr-worker) \
		$(call archive,common)
	@$(call link,-Xlinker --wrap=ledger_contains $^)
