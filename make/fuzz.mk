# `make fuzz` runs each tests/fuzz/NAME_fuzzer.c under ASan and UBSan, and `make fuzz-NAME` runs one.
# Inputs that reach new code, and those that crash, are kept under $(BUILD)/fuzz.
FUZZ_SECONDS ?= 600
FUZZ_CC ?= clang
FUZZERS := $(patsubst tests/fuzz/%_fuzzer.c,%,$(wildcard tests/fuzz/*_fuzzer.c))
FUZZED_FOLDERS := src/core src/streams
FUZZ_SEEDS_hlo := tests/data/syntax
FUZZ_SEEDS_mlir := tests/data/stablehlo
FUZZ_SEEDS_bytecode := tests/data/stablehlo
FUZZ_SEEDS_arrays := tests/data/arrays
FUZZ_SEEDS_executable := tests/data/executables
FUZZ_BYTES_executable := 32768
# Older clang lacks the macro that makes each arena allocation a block of its own.
FUZZ_COMPILE = $(FUZZ_CC) $(LANGUAGE) $(WARNINGS) $(INCLUDES) $(PATHS) -O1 -g1 -MMD -MP \
  -D__SANITIZE_ADDRESS__ -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
fuzzed_objects = $(patsubst $(BUILD)/objects/%,$(BUILD)/objects/fuzzed/%,$(call objects,$(1)))

.PHONY: setup-fuzzing
setup-fuzzing:
	@tools/setup fuzz

$(BUILD)/objects/fuzzed/%.o: %.c | setup-fuzzing
	@mkdir -p $(@D)
	$(FUZZ_COMPILE) -c $< -o $@

$(BUILD)/fuzz/libfuzzed.a: $(call fuzzed_objects,$(FUZZED_FOLDERS))
	@mkdir -p $(@D)
	rm -f $@ && $(AR) qcs $@ $^

$(FUZZERS:%=$(BUILD)/fuzz/%): $(BUILD)/fuzz/%: $(BUILD)/objects/fuzzed/tests/fuzz/%_fuzzer.o \
    $(BUILD)/fuzz/libfuzzed.a
	$(FUZZ_COMPILE) $^ $(SYSTEM_LIBRARIES) -o $@

.PHONY: fuzz $(FUZZERS:%=fuzz-%)
fuzz: $(FUZZERS:%=fuzz-%) ## Fuzz each reader for FUZZ_SECONDS
$(FUZZERS:%=fuzz-%): fuzz-%: $(BUILD)/fuzz/%
	@mkdir -p $<-corpus
	$< -max_total_time=$(FUZZ_SECONDS) -max_len=$(or $(FUZZ_BYTES_$*),8192) -timeout=20 -print_final_stats=1 \
	  -artifact_prefix=$<- $<-corpus $(FUZZ_SEEDS_$*)
