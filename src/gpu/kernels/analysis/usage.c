// What a section uses of the device, from its demands, for the cost model to time.
#include <math.h>

#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/analysis/variables.h"

enum { FIRST_CACHE_BYTES = 200 << 10 };  // Of the 256 KiB that L1 has with shared memory.

static int64_t value_in_thread(xg_expression expression, int64_t thread);

static int64_t evaluate_atom(const xg_atom *atom, int64_t thread) {
  if (atom->kind == XG_ATOM_UNKNOWN) {
    const xg_warp_behaviour *behaviour = atom->binding;
    if (behaviour->source) {
      uint64_t noise =
          xg_hash_combine(atom->id, (uint64_t)value_in_thread(behaviour->source, thread));
      return (int64_t)(noise % ((uint64_t)atom->high + 1));
    }
    return behaviour->period ? thread / behaviour->period % (atom->high + 1) : 0;
  }
  int64_t operand = value_in_thread(atom->operand, thread);
  if (atom->kind == XG_ATOM_QUOTIENT) return operand / atom->number;
  return atom->kind == XG_ATOM_MODULO ? operand % atom->number : operand;
}

static int64_t atom_in_thread(xg_atom *atom, int64_t thread) {
  if (atom->sample.point != thread + 1) {
    atom->sample.value = evaluate_atom(atom, thread);
    atom->sample.point = (int)thread + 1;
  }
  return atom->sample.value;
}

static int64_t value_in_thread(xg_expression expression, int64_t thread) {
  uint64_t value = (uint64_t)expression->constant;
  for (int i = 0; i < expression->term_count; i++)
    value += (uint64_t)expression->terms[i].factor *
             (uint64_t)atom_in_thread(expression->terms[i].atom, thread);
  return (int64_t)value;
}

int xg_warp_sectors(xg_expression offset, int element_bytes) {
  if (offset->tags == 0) return 1;
  uint64_t seen[XG_WARP_SIZE], first = (uint64_t)value_in_thread(offset, 0);
  int count = 0;
  for (int thread = 0; thread < XG_WARP_SIZE; thread++) {
    uint64_t sector =
        ((uint64_t)value_in_thread(offset, thread) - first) * element_bytes / XG_SECTOR_BYTES;
    int place = count - 1;
    while (place >= 0 && seen[place] != sector) place--;
    if (place < 0) seen[count++] = sector;
  }
  return count;
}

static double executions_of(const xg_node *node) {
  double executions = 0;
  for (int i = 0; i < node->demands.count; i++) executions += node->demands.items[i].executions;
  return executions;
}

static double bytes_moved(const xg_node *node) {
  const xg_shape *shape = node->instruction->shape;
  double count =
      node->is_root ? fmin((double)xg_stored_count(node), node->reach > 0 ? node->reach : INFINITY)
                    : fmin(fmin(executions_of(node), node->reach), (double)xg_element_count(shape));
  return count * xg_type_bytes(shape->type);
}

int xg_preferred_lanes(const xg_section *section) {
  double most = 0;
  int widest = 1;
  for (int pass = 0; pass < 2; pass++) {
    for (int i = 0; i < section->node_count; i++) {
      const xg_node *node = &section->nodes[i];
      if (!node->is_input && !node->is_root) continue;
      most = fmax(most, bytes_moved(node));
      if (pass == 1 && bytes_moved(node) >= most / 8)
        widest = (int)xg_max(widest, xg_type_bytes(node->instruction->shape->type));
    }
  }
  // Every lane is a copy of the code, and a long body needs no help to hide latency.
  int affordable = section->code_size > 400   ? 1
                   : section->code_size > 150 ? 2
                   : section->code_size > 60  ? 4
                   : section->code_size > 24  ? 8
                                              : XG_MAX_LANES;
  return (int)xg_min(XG_VECTOR_BYTES / widest, affordable);
}

static void add_access(xg_kernel_usage *total, const xg_shape *shape, xg_expression offset,
                       double executions, bool is_in_run) {
  int bytes = xg_type_bytes(shape->type);
  int sectors = xg_warp_sectors(offset, bytes);
  // What fits the first cache only suffers when every thread is on a line of its own.
  bool is_coalesced = is_in_run || sectors <= bytes + 1 ||
                      (xg_shape_bytes(shape) <= FIRST_CACHE_BYTES && sectors < XG_WARP_SIZE);
  // A thread that walks along memory in a loop takes several elements in each access.
  if (xg_has_unit_stride(offset, XG_TAG_LOOPS)) executions *= (double)bytes / XG_VECTOR_BYTES;
  double fetched = executions / XG_WARP_SIZE * sectors * XG_SECTOR_BYTES;
  *(is_coalesced ? &total->coalesced_bytes : &total->scattered_bytes) += fetched;
}

static void add_node_traffic(xg_section *section, const xg_node *node, xg_kernel_usage *total) {
  const xg_shape *shape = node->instruction->shape;
  total->memory_bytes += bytes_moved(node);
  if (node->is_root) {
    if (node->offset) add_access(total, shape, node->offset, (double)xg_stored_count(node), false);
    return;
  }
  for (int i = 0; i < node->demands.count; i++)
    add_access(total, shape, xg_demanded_offset(section, node, i),
               node->demands.items[i].executions,
               section->family->reads_runs && node->demands.count > 1);
}

static void add_operations(xg_section *section, const xg_node *node) {
  if (node->is_hero && (section->family->owns || section->family->prices_heroes)) return;
  double weight = xg_operation_weight(node->instruction);
  double count = (double)xg_list_product(xg_index_space(node->instruction));
  double executions = node->is_hero ? count : executions_of(node);
  // A thread works a tiny array out once, before its loops.
  if (count <= XG_MAX_LANES)
    executions = fmin(executions, count * (double)section->blocks * (double)section->threads);
  section->operations += weight * executions;
  section->needed_operations += weight * fmin(executions, count);
}

// ptxas gives simple kernels 32 registers, and about one more for each value in flight.
static int estimate_registers(const xg_section *section) {
  enum { FIXED = 24, LEAST = 32, MOST = 64, LIVE_INPUTS = 3 };
  if (section->registers) return section->registers;
  return (int)xg_clamp(FIXED + section->copies * xg_min(section->inputs.count, LIVE_INPUTS), LEAST,
                       MOST);
}

void xg_estimate_cost(xg_section *section) {
  enum { INPUTS_PER_STEP = 16 };  // Fitted: a thread has about so many loads in flight.
  const xg_target *target = section->target;
  double steps = section->serial_steps + (double)section->inputs.count / INPUTS_PER_STEP;
  int resident_blocks = xg_blocks_per_multiprocessor(
      target, section->threads, estimate_registers(section), section->shared_bytes);
  xg_kernel_usage usage = {
      .blocks = section->blocks,
      .threads = section->threads,
      .resident_blocks = resident_blocks,
      .memory_bytes = section->extra_bytes,
      .serial_steps = steps,
      .wave_steps = steps * (double)section->blocks / (target->multiprocessors * resident_blocks),
      .overlapped_seconds = section->overlapped_seconds,
      .extra_seconds = section->extra_seconds};
  section->operations = section->needed_operations = section->extra_operations;
  for (int i = 0; i < section->node_count; i++) {
    const xg_node *node = &section->nodes[i];
    if (node->is_input || node->is_root) add_node_traffic(section, node, &usage);
    if (!node->is_input) add_operations(section, node);
  }
  usage.operations = section->operations;
  section->usage = usage;
  section->cost = xg_kernel_cost(target, &usage);
  section->cost.operations += section->tensor_operations;
  section->cost.recomputed_operations = section->operations - section->needed_operations;
}
