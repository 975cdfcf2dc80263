# The check on real hardware, and an archive of it for a host that cannot build. The archive has the
# same layout as the checkout, so one script serves both.
DEVICE ?= cuda
CORPUS ?= $(wildcard $(addprefix ../shared/corpus/,models edges xla-dumps ops reports))
GPU_CHECK_PROGRAMS := xla-gpu-run tests/gpu-check libxlagpu-sim.so libxlagpu-contender.so
DIST := xla-gpu-check-$(VERSION)

# Every suite in one program, since each program has its own copy of LLVM.
$(BUILD)/objects/bench/gpu_check/corpus_test.o: OBJECT_FLAGS := -Itests
$(BUILD)/tests/gpu-check: $(call objects,tests/gpu tests/random tests/support) \
    $(BUILD)/objects/bench/gpu_check/corpus_test.o $(BUILD)/libxlagpu.a | $(BUILD)/libxlagpu-sim.so
	$(call link,$(PROGRAM_LIBRARIES) $(CHECK_LIBRARIES))

$(BUILD)/libxlagpu-contender.so: $(BUILD)/objects/bench/gpu_check/contender.o \
    $(call objects,src/core/base) $(BUILD)/libxlagpu.a
	$(call link,-shared -Xlinker --no-undefined -Xlinker --exclude-libs=ALL $(call prefer_static,-lzstd -lz) -lm -ldl -lpthread)

.PHONY: gpu-check dist
gpu-check: setup ## Test and time on the GPU, and write a report (DEVICE=sim: on the simulator)
	@$(MAKE) $(GPU_CHECK_PROGRAMS:%=$(BUILD)/%)
	@BUILD='$(abspath $(BUILD))' DEVICE='$(DEVICE)' CORPUS='$(abspath $(CORPUS))' bench/gpu_check/run

dist: $(BUILD)/$(DIST).tar.gz ## Pack gpu-check for a host that has only the driver and cuBLAS

$(BUILD)/$(DIST).tar.gz: $(GPU_CHECK_PROGRAMS:%=$(BUILD)/%) docs/gpu-check.md tools/run-tests \
    .ci/known-exceptions bench/gpu_check/run $(wildcard bench/gpu_check/*.py bench/small/* bench/workloads/*)
	@rm -rf $(BUILD)/$(DIST) && mkdir -p $(BUILD)/$(DIST)/build/tests
	@for file in $(GPU_CHECK_PROGRAMS); do \
	  $(STRIP) $(BUILD)/$$file -o $(BUILD)/$(DIST)/build/$$file || exit; done
	@cp --recursive --parents $(filter-out $(BUILD)/%,$^) $(BUILD)/$(DIST)
	@ln -s bench/gpu_check/run $(BUILD)/$(DIST)/gpu-check
	tar --create --gzip --owner=0 --group=0 --file=$@ --directory=$(BUILD) $(DIST)
	@rm -rf $(BUILD)/$(DIST)
