# One test program for each folder of tests/ that has tests in C.
# CK_RUN_SUITE=name runs a single suite of one.
TEST_FOLDERS := $(filter-out $(if $(PJRT_HEADERS),,pjrt), \
  $(sort $(shell find tests -name '*_test.c' | cut -d/ -f2)))
TEST_PROGRAMS := $(TEST_FOLDERS:%=$(BUILD)/tests/%)
TEST_MAIN := $(BUILD)/objects/tests/support/main.o
CHECK_LIBRARIES = $(call prefer_static,$(filter-out -lm -lrt,$(shell pkg-config --libs check))) -lm

$(BUILD)/objects/tests/%.o: OBJECT_FLAGS := -Itests -O1

$(BUILD)/tests/support.a: $(filter-out $(TEST_MAIN),$(call objects,tests/support))
	$(call archive,$^)

$(BUILD)/tests/sim: $(call objects,tests/sim) $(TEST_MAIN) $(SIMULATOR_OBJECTS) $(BUILD)/link-settings
	$(call link,$(SIMULATOR_LIBRARIES) $(CHECK_LIBRARIES))

$(filter-out %/sim,$(TEST_PROGRAMS)): $(BUILD)/tests/%: $$(call objects,tests/$$*) $(TEST_MAIN) \
    $$(if $$(filter pjrt,$$*),$$(PJRT_OBJECTS)) \
    $(BUILD)/tests/support.a $(BUILD)/libxlagpu.a | $(BUILD)/libxlagpu-sim.so
	$(call link,$(PROGRAM_LIBRARIES) $(CHECK_LIBRARIES))

# What these tests run or load, rather than link.
$(BUILD)/tests/api: | $(BUILD)/libxlagpu.so $(BUILD)/libxlagpu-runtime.so
$(BUILD)/tests/cli: | $(BUILD)/xla-gpu-run

.PHONY: check
check: all $(TEST_PROGRAMS) ## Build and run every test, installing nothing
	@tools/run-tests $(TEST_PROGRAMS)
