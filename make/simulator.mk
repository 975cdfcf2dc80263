# The simulated GPU: a library that exports the symbols of the driver, cuBLAS, cuFFT, cuSOLVER and NCCL.
SIMULATOR_OBJECTS := $(call objects,src/sim src/core/base src/core/assembler src/core/lapack)
SIMULATOR_LIBRARIES := -lm -ldl -lpthread
SIMULATOR_OPTIONS := -shared -Wl,-Bsymbolic,-z,nodelete,--version-script=make/simulator.map

all: $(BUILD)/libxlagpu-sim.so

$(BUILD)/libxlagpu-sim.so: $(SIMULATOR_OBJECTS) make/simulator.map $(BUILD)/link-settings
	$(call link,$(SIMULATOR_OPTIONS) $(SIMULATOR_LIBRARIES))

# The engine's loops over 32 lanes must vectorize, whatever CFLAGS says.
$(BUILD)/objects/src/sim/engine/%.o: OBJECT_FLAGS := -O2 -ftree-vectorize -fno-math-errno \
  -fno-trapping-math
# The products of an mma are exact, so fusing them with their additions changes only the speed.
$(BUILD)/objects/src/sim/engine/execution/matrices.o \
  $(BUILD)/objects/src/sim/engine/asynchronous/product.o: OBJECT_FLAGS += -ffp-contract=fast
# Widening the operands takes most of the time of a thin product, unless its loops are vectorized.
$(BUILD)/objects/src/sim/libraries/elements.o: OBJECT_FLAGS := -O3

$(BUILD)/simulator-bench: $(call objects,bench/simulator src/sim/engine src/core/base)
	$(call link,-lm)

.PHONY: bench-simulator
bench-simulator: $(BUILD)/simulator-bench ## Measure the simulator's speed
	$< bench/simulator/kernels.ptx
