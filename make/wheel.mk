# The wheel for JAX. pip builds it, and packaging/wheel_hook.py calls back for the files of C.
WHEEL_FILES := $(addprefix $(BUILD)/wheel/,libxlagpu.so.$(ABI_VERSION) libxlagpu-pjrt.so \
  libxlagpu-sim.so xla-gpu-run)

.PHONY: wheel wheel-files test-wheel
wheel: ## Make the Python wheel in the build folder
	@tools/setup build pjrt
	@rm -f $(BUILD)/xla_gpu-*.whl
	+@BUILD='$(BUILD)' .deps/python/bin/pip wheel --quiet --disable-pip-version-check --no-deps \
	  --ignore-requires-python --wheel-dir $(BUILD) .
	@ls $(BUILD)/xla_gpu-*.whl

wheel-files:
	@tools/setup build pjrt
	@$(MAKE) $(WHEEL_FILES)

$(BUILD)/wheel/%.so: $(BUILD)/%.so
	@mkdir -p $(@D) && $(STRIP) $< -o $@

$(BUILD)/wheel/libxlagpu.so.$(ABI_VERSION): $(BUILD)/libxlagpu.so
	@mkdir -p $(@D) && $(STRIP) $< -o $@

# Linked with the shared library, so that the wheel holds LLVM once.
$(BUILD)/wheel/xla-gpu-run: $(call objects,src/cli) $(BUILD)/libxlagpu.so
	$(call link,-s -Xlinker -rpath='$$ORIGIN' $(BUILD)/libxlagpu.so -lm -lpthread)

test-wheel: wheel ## Install the wheel beside the oldest JAX and the newest, and use it as a user would
	@tools/setup jax
	@BUILD='$(abspath $(BUILD))' tests/wheel/run
