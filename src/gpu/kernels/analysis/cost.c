// The cost model: a roofline over memory, cache and arithmetic, scaled by how much of the device
// a section occupies, and bounded below by the latency of one thread.
#include <math.h>

#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/analysis/variables.h"

// Bandwidths as multiples of that of memory. Scattered sectors come from L2 at best.
static const double coalesced_cache_speed = 6, scattered_cache_speed = 1.5;
static const double memory_trip_seconds = 0.4e-6;
// Threads overlap arithmetic with memory traffic, but not perfectly.
static const double unhidden_share = 0.4;
// A multiprocessor on its own can draw this many times its even share of the bandwidth.
static const double lone_bandwidth_gain = 2;
enum { SATURATING_THREADS = 512, FIRST_CACHE_BYTES = 200 << 10 };

static int64_t value_in_thread(xg_expression expression, int64_t thread);

static int64_t atom_in_thread(const xg_atom *atom, int64_t thread) {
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

static double computation_weight(const xg_computation *computation) {
  double weight = 0;
  XG_EACH(instruction, computation) {
    weight += xg_operation_weight(instruction);
  }
  return weight;
}

double xg_operation_weight(const xg_instruction *instruction) {
  xg_opcode opcode = instruction->opcode;
  if (opcode == XG_OPCODE_CONVOLUTION) return 4 * (double)xg_fold_length(instruction);
  if (opcode == XG_OPCODE_REDUCE || opcode == XG_OPCODE_REDUCE_WINDOW)
    return computation_weight(instruction->called[0]) * (double)xg_fold_length(instruction);
  if (opcode == XG_OPCODE_PAD || opcode == XG_OPCODE_DYNAMIC_UPDATE_SLICE ||
      opcode == XG_OPCODE_GATHER)
    return 3;
  if (opcode == XG_OPCODE_CONCATENATE || opcode == XG_OPCODE_IOTA) return 1;
  if (!xg_has_trait(opcode, XG_ELEMENTWISE)) return 0;
  int bits = xg_type_bits(instruction->operands[instruction->operand_count - 1]->shape->type);
  if (!xg_has_trait(opcode, XG_EXPENSIVE)) return bits > 32 ? 2 : bits == 16 ? 0.75 : 1;
  bool is_long = opcode == XG_OPCODE_POWER || opcode == XG_OPCODE_SINE ||
                 opcode == XG_OPCODE_COSINE || opcode == XG_OPCODE_TAN || opcode == XG_OPCODE_ATAN2;
  return (is_long ? 48 : 12) * (bits > 32 ? 5 : bits <= 16 ? 0.5 : 1);
}

static double executions_of(const xg_node *node) {
  double executions = 0;
  for (int i = 0; i < node->demands.count; i++) executions += node->demands.items[i].executions;
  return executions;
}

static double bytes_moved(const xg_node *node) {
  const xg_shape *shape = node->instruction->shape;
  double count =
      node->is_root ? (double)xg_stored_count(node)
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

typedef struct {
  double memory_bytes;
  double cache_bytes;      // Scaled to what memory would move in the same time.
  int scattered_accesses;  // Each keeps a warp waiting for many sectors in turn.
} traffic;

static void add_access(traffic *total, const xg_shape *shape, xg_expression offset,
                       double executions) {
  int bytes = xg_type_bytes(shape->type);
  int sectors = xg_warp_sectors(offset, bytes);
  // What fits the first cache only suffers when every thread is on a line of its own.
  bool is_coalesced = sectors <= bytes + 1 ||
                      (xg_shape_bytes(shape) <= FIRST_CACHE_BYTES && sectors < XG_WARP_SIZE);
  // A thread that walks along memory in a loop takes several elements in each access.
  if (xg_has_unit_stride(offset, XG_TAG_LOOPS)) executions *= (double)bytes / XG_VECTOR_BYTES;
  total->scattered_accesses += !is_coalesced;
  double fetched = executions / XG_WARP_SIZE * sectors * XG_SECTOR_BYTES;
  total->cache_bytes += fetched / (is_coalesced ? coalesced_cache_speed : scattered_cache_speed);
}

static void add_node_traffic(xg_section *section, const xg_node *node, traffic *total) {
  const xg_shape *shape = node->instruction->shape;
  total->memory_bytes += bytes_moved(node);
  if (node->is_root) {
    if (node->offset) add_access(total, shape, node->offset, (double)xg_stored_count(node));
    return;
  }
  for (int i = 0; i < node->demands.count; i++)
    add_access(total, shape, xg_demanded_offset(section, node, i),
               node->demands.items[i].executions);
}

static void add_operations(xg_section *section, const xg_node *node) {
  if (node->is_hero && section->family->owns) return;
  double weight = xg_operation_weight(node->instruction);
  double count = (double)xg_list_product(xg_index_space(node->instruction));
  double executions = node->is_hero ? count : executions_of(node);
  section->operations += weight * executions;
  section->needed_operations += weight * fmin(executions, count);
}

static double occupied_share(const xg_section *section) {
  double share = (double)section->blocks / section->target->multiprocessors;
  return fmin(1, share * fmin(1, (double)section->threads / SATURATING_THREADS));
}

double xg_overlapped_seconds(double memory, double arithmetic) {
  return fmax(memory, arithmetic) + unhidden_share * fmin(memory, arithmetic);
}

void xg_estimate_cost(xg_section *section) {
  const xg_target *target = section->target;
  traffic total = {.memory_bytes = section->extra_bytes};
  section->operations = section->needed_operations = section->extra_operations;
  for (int i = 0; i < section->node_count; i++) {
    const xg_node *node = &section->nodes[i];
    if (node->is_input || node->is_root) add_node_traffic(section, node, &total);
    if (!node->is_input) add_operations(section, node);
  }
  double share = occupied_share(section);
  double memory =
      fmax(total.memory_bytes / fmin(1, share * lone_bandwidth_gain), total.cache_bytes / share) /
      target->bytes_per_second;
  double arithmetic = section->operations / (target->operations_per_second * share);
  double throughput = xg_overlapped_seconds(memory, arithmetic);
  double latency = section->serial_steps * memory_trip_seconds * (total.scattered_accesses ? 2 : 1);
  section->cost = (xg_step_cost){
      .seconds = target->launch_seconds + fmax(throughput, latency) + section->extra_seconds,
      .bytes = total.memory_bytes,
      .operations = section->operations + section->tensor_operations,
      .recomputed_operations = section->operations - section->needed_operations,
      .utilization = share,
  };
}
