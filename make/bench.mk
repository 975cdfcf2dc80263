# The benchmarks over bench/workloads. WORKLOADS names some of them, or other HLO files.
# XLA takes part where PYTHON has JAX with its CUDA plugin.
PYTHON ?= python3
BENCH_FLAGS ?=
run_benchmark = CUDA_HOME='$(CUDA_TOOLKIT)' $(PYTHON) -B bench/$(1).py --build='$(BUILD)' $(BENCH_FLAGS) \
  $(WORKLOADS)

BENCHMARKED := $(BUILD)/xla-gpu-run $(BUILD)/libxlagpu-sim.so

.PHONY: bench bench-counters bench-instructions bench-growth bench-sharded test-bench report-picture
bench: $(BENCHMARKED) ## Compare the fusion strategies on the workloads, and XLA where JAX is installed
	$(call run_benchmark,fusion)

bench-counters: $(BENCHMARKED) ## Judge each kernel by the simulator's counters and by ptxas
	$(call run_benchmark,counters)

bench-instructions: $(BENCHMARKED) ## Run XLA's PTX and ours on the simulator (needs JAX)
	$(call run_benchmark,instructions)

test-bench: $(BENCHMARKED) ## Test the drivers of those three
	@BUILD='$(BUILD)' CUDA_HOME='$(CUDA_TOOLKIT)' PYTHONPATH=bench $(PYTHON) -B tests/bench/drivers_test.py

bench-growth: $(BUILD)/xla-gpu-run ## Show how compile time and memory grow with a module's size
	$(call run_benchmark,growth)

bench-sharded: $(BENCHMARKED) ## Show how much communication a fully sharded step hides (needs JAX)
	$(call run_benchmark,sharded)

CHROMIUM ?= chromium
report-picture: $(BUILD)/xla-gpu-run ## Remake docs/images/report.png (needs Chromium and pngquant)
	$< bench/workloads/gpt_train_step.hlo --arch=sm_90 --compile-only --report=$(BUILD)/report.html
	$(CHROMIUM) --headless --hide-scrollbars --window-size=1840,936 $(CHROMIUM_FLAGS) \
	  --screenshot=$(BUILD)/report.png $(abspath $(BUILD))/report.html
	pngquant --force --strip --nofs --output docs/images/report.png $(BUILD)/report.png
