# Finds LLVM and CUDA, and says how every object is compiled and every program linked.
CFLAGS ?= -O2 -g1
SANITIZE ?=

# Parallel unless the caller says otherwise, or cleans in the same breath.
ifeq ($(MAKELEVEL)$(filter clean,$(MAKECMDGOALS)),0)
MAKEFLAGS += -j$(shell nproc)
endif
MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.SECONDEXPANSION:

LLVM := $(shell LLVM_CONFIG='$(LLVM_CONFIG)' tools/locate llvm)
CUDA_TOOLKIT := $(shell CUDA_HOME='$(CUDA_HOME)' tools/locate cuda)
NCCL := $(shell CUDA_HOME='$(CUDA_HOME)' tools/locate nccl)
llvm = $(if $(LLVM),$(shell $(LLVM) $(1)))
VERSION := $(shell sed -n 's/^.define XG_VERSION "\(.*\)"/\1/p' include/xla_gpu.h)

LANGUAGE := -std=c11 -D_GNU_SOURCE -ffp-contract=off
WARNINGS ?= -Wall -Wextra -Werror
INCLUDES := -Isrc -Iinclude -isystem $(CUDA_TOOLKIT)/include -isystem $(call llvm,--includedir) \
  $(patsubst %,-idirafter %/include,$(filter-out $(CUDA_TOOLKIT),$(NCCL)))
PATHS := -DXG_CUDA_HOME='"$(CUDA_TOOLKIT)"'
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(INCLUDES) $(PATHS) $(CPPFLAGS) $(CFLAGS) $(SANITIZERS) \
  -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections -MMD -MP
# The build id is part of the key of the disk cache.
LINK = $(CC) $(LDFLAGS) $(SANITIZERS) -Wl,--gc-sections,--as-needed,--build-id

LLVM_ARCHIVES := -L$(call llvm,--libdir) $(call llvm,--link-static --libs nvptx passes linker bitreader)
LLVM_LIBRARIES := $(LLVM_ARCHIVES) -lstdc++ -lzstd
SYSTEM_LIBRARIES := -lz -lm -ldl -lpthread

# $(call prefer_static,OPTIONS) replaces each -lNAME with its archive, where the system has one.
archive_or_shared = $(or $(filter /%,$(shell $(CC) -print-file-name=$(1:-l%=lib%.a) 2>/dev/null)),$(1))
prefer_static = $(foreach option,$(1),$(call archive_or_shared,$(option)))

# A line of progress stands for each long command, which `make --dry-run` shows.
progress = $(if $(findstring s,$(firstword -$(MAKEFLAGS))),,@echo '$(1)')

objects = $(patsubst %.c,$(BUILD)/objects/%.o,$(sort $(shell find $(1) -name '*.c' 2>/dev/null)))

# $(call record,TEXT) is the recipe of a file that changes only when TEXT does.
quote = '$(subst ','\'',$(1))'
record = @mkdir -p $(@D) && echo $(call quote,$(1)) | cmp -s - $@ || echo $(call quote,$(1)) >$@

.PHONY: always
$(BUILD)/compile-settings: always
	$(if $(LLVM),,$(error LLVM 19 or newer was not found; `make setup` installs it))
	$(if $(CUDA_TOOLKIT),,$(error CUDA's headers were not found; `make setup` fetches them))
	$(if $(NCCL),,$(error NCCL's header was not found; `make setup` fetches it))
	$(call record,$(COMPILE))

# The list of sources is here so that a deleted file leaves what it was linked into.
$(BUILD)/link-settings: always
	$(call record,$(LINK) $(sort $(shell find src -name '*.c')))

# A line of make/ may give some objects OBJECT_FLAGS, so they all depend on those files too.
$(BUILD)/objects/%.o: %.c $(BUILD)/compile-settings $(shell grep -l OBJECT_FLAGS make/*.mk)
	@mkdir -p $(@D)
	$(call progress,compile $<)
	@$(COMPILE) $(OBJECT_FLAGS) -c $< -o $@

-include $(shell find $(BUILD)/objects -name '*.d' 2>/dev/null)
