# Checks of the library that are too slow, or too dependent on timing, for `make check`.
.PHONY: test-threads bench-cache

test-threads: ## Run the tests that use threads under ThreadSanitizer
	@$(MAKE) BUILD=$(BUILD)/threads SANITIZE=thread $(BUILD)/threads/tests/api $(BUILD)/threads/tests/streams \
	  $(if $(PJRT_HEADERS),$(BUILD)/threads/tests/pjrt)
	@set -e; for suite in api:threads api:cache api:devices streams:program \
	  $(if $(PJRT_HEADERS),pjrt:pjrt_threads); do \
	  CK_RUN_SUITE=$${suite#*:} TSAN_OPTIONS=halt_on_error=1 $(BUILD)/threads/tests/$${suite%:*}; \
	done

$(BUILD)/cache-bench: $(call objects,bench/cache) $(BUILD)/libxlagpu.a
	$(call link,$(PROGRAM_LIBRARIES))

bench-cache: $(BUILD)/cache-bench ## Time a hit in the disk cache against compiling
	@$< bench/workloads/gpt_train_step.hlo $(BUILD)/cache
