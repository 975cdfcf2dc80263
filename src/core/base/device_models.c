// A rate keeps the share of its peak that it has on an H200. Latencies, launch costs and fitted
// values have no peak to go by, and stay the H200's.
#include "core/base/device_models.h"

#include <math.h>
#include <stdio.h>

static void fill(double *parameter, double value) {
  if (*parameter == 0) *parameter = value;
}

static void fill_size(xg_device_parameters *device, const xg_data_sheet *sheet) {
  fill(&device->compute_capability, sheet->compute_capability);
  fill(&device->multiprocessors, sheet->multiprocessors);
  fill(&device->frequency, sheet->core_megahertz * 1e-3);
  fill(&device->l1_bytes, sheet->l1_kilobytes * 0x1p10);
  fill(&device->l2_bytes, sheet->level_2_megabytes * 0x1p20);
  fill(&device->memory_bytes, sheet->memory_gigabytes * 0x1p30);
  fill(&device->memory_frequency, sheet->memory_megahertz * 1e-3);
  fill(&device->memory_bus_bits, sheet->memory_bus_bits);
  fill(&device->fma_lanes, sheet->fma_lanes);
  fill(&device->double_lanes, sheet->double_lanes);
}

// A large GPU's L2 grows with its multiprocessors, and is never slower beside its memory than the
// H200's.
static void fill_memory(xg_device_parameters *device, const xg_data_sheet *sheet) {
  const xg_device_parameters *h200 = &xg_h200_parameters;
  double memory = xg_peak_bytes_per_second(device) / xg_peak_bytes_per_second(h200);
  double l2 = fmax(xg_cycles_per_second(device) / xg_cycles_per_second(h200), memory);
  fill(&device->memory_bandwidth, h200->memory_bandwidth * memory);
  fill(&device->l2_read_bandwidth, h200->l2_read_bandwidth * l2);
  fill(&device->l2_write_bandwidth, h200->l2_write_bandwidth * l2);
  fill(&device->atomic_rate, h200->atomic_rate * l2);
  fill(&device->l2_kept_bytes, h200->l2_kept_bytes * device->l2_bytes / h200->l2_bytes);
  fill(&device->l2_lost_bytes, h200->l2_lost_bytes * device->l2_bytes / h200->l2_bytes);
  fill(&device->host_bandwidth, sheet->host_gigabytes_per_second);
  fill(&device->host_bandwidth, device->memory_bandwidth);
}

static double tensor_operations_per_cycle(const xg_data_sheet *sheet) {
  return 1e6 * sheet->tensor_teraflops / sheet->multiprocessors / sheet->core_megahertz;
}

// Tensor cores that are faster than mma.sync on an H200 need newer instructions to reach their
// peak. Others reach it with mma.sync, whose probe also sees what a cheaper card has halved.
double xg_tensor_operations_per_second(const xg_device_parameters *device) {
  double peak = tensor_operations_per_cycle(xg_nearest_data_sheet((int)device->compute_capability));
  if (peak <= xg_h200_parameters.mma_operations) peak = device->mma_operations;
  return peak * xg_cycles_per_second(device);
}

static void fill_products(xg_device_parameters *device, const xg_data_sheet *sheet) {
  const xg_device_parameters *h200 = &xg_h200_parameters;
  double cycles = xg_cycles_per_second(device) / xg_cycles_per_second(h200);
  fill(&device->mma_operations, fmin(tensor_operations_per_cycle(sheet), h200->mma_operations));
  double tensor = xg_tensor_operations_per_second(device) / xg_tensor_operations_per_second(h200);
  fill(&device->library_16_bit_rate, h200->library_16_bit_rate * tensor);
  fill(&device->library_f32_rate,
       h200->library_f32_rate * cycles * device->fma_lanes / h200->fma_lanes);
  // Where f64 is fast at all, tensor cores double its rate.
  double doubles = device->double_lanes / h200->double_lanes / (sheet->double_lanes > 2 ? 1 : 2);
  fill(&device->library_f64_rate, h200->library_f64_rate * cycles * doubles);
}

// NVLink 3, 4 and 5, on the GPUs that have fast f64, and the B300. The others reach their peers
// over PCIe.
static void fill_links(xg_device_parameters *device, const xg_data_sheet *sheet) {
  int generation = sheet->compute_capability / 10;
  bool has_nvlink = sheet->double_lanes > 2 || sheet->compute_capability == 103;
  double nvlink = generation == 8 ? 300 : generation == 9 ? 450 : 900;
  fill(&device->peer_bandwidth, has_nvlink ? nvlink : device->host_bandwidth);
}

static void fill_from_sheet(xg_device_parameters *device, const xg_data_sheet *sheet) {
  fill_size(device, sheet);
  fill_memory(device, sheet);
  fill_products(device, sheet);
  fill_links(device, sheet);
}

static void fill_from_h200(xg_device_parameters *device) {
#define AS_FILLING(name, ...) fill(&device->name, xg_h200_parameters.name);
  XG_DEVICE_PARAMETERS(AS_FILLING)
}

xg_device_parameters xg_model_from_data_sheet(const xg_data_sheet *sheet) {
  xg_device_parameters device = {0};
  snprintf(device.name, sizeof device.name, "%s (from its data sheet)", sheet->name);
  fill_from_sheet(&device, sheet);
  fill_from_h200(&device);
  return device;
}

xg_status xg_complete_device_model(xg_device_parameters *parameters) {
  if (parameters->compute_capability > 0) {
    const xg_data_sheet *sheet = xg_nearest_data_sheet((int)parameters->compute_capability);
    if (!sheet) return xg_invalid("compute_capability must be at least 75");
    fill_from_sheet(parameters, sheet);
  }
  fill_from_h200(parameters);
  if (!*parameters->name) snprintf(parameters->name, sizeof parameters->name, "modelled GPU");
  if (parameters->l2_lost_bytes > parameters->l2_kept_bytes) return XG_OK;
  return xg_invalid("l2_lost_bytes must be more than l2_kept_bytes");
}
