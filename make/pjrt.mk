# The PJRT plugin, which is built wherever `tools/setup pjrt` has fetched XLA's headers.
PJRT_HEADERS := $(wildcard .deps/pjrt/xla/pjrt/c/pjrt_c_api.h)
PJRT_INCLUDES := -isystem .deps/pjrt
PJRT_OBJECTS := $(call objects,src/pjrt)

all: $(if $(PJRT_HEADERS),$(BUILD)/libxlagpu-pjrt.so)

$(PJRT_OBJECTS): OBJECT_FLAGS := $(PJRT_INCLUDES)
$(call objects,tests/pjrt): OBJECT_FLAGS := $(PJRT_INCLUDES) -Itests -O1

# It is never unloaded, since it has threads and a handler for the process's exit.
$(BUILD)/libxlagpu-pjrt.so: $(PJRT_OBJECTS) $(BUILD)/libxlagpu.so | $(BUILD)/libxlagpu-sim.so
	$(call link,-shared -Xlinker -z -Xlinker nodelete -Xlinker -rpath='$$ORIGIN' \
	  $(if $(SANITIZE),,-Xlinker --no-undefined) $(BUILD)/libxlagpu.so -lm -lpthread)

.PHONY: plugin
plugin: setup ## Fetch XLA's headers, and build the plugin for JAX
	@tools/setup pjrt
	@$(MAKE) $(BUILD)/libxlagpu-pjrt.so

JAX_PYTHON ?= .deps/jax/bin/python

.PHONY: test-jax
test-jax: $(BUILD)/libxlagpu-pjrt.so ## Test the plugin under JAX, on the simulator
	@tools/setup jax
	@XLA_GPU_PJRT_LIBRARY='$(abspath $<)' PYTHONPATH=python $(JAX_PYTHON) -B tests/python/plugin_test.py
