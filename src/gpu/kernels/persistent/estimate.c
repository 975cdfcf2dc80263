// The time of one trip, in a persistent kernel and as launches.
//
// A block has little to do in each phase, and nothing else to hide its waits behind. So the times
// of its phases and barriers add up.
#include <math.h>

#include "core/passes/control/control.h"
#include "gpu/cost/operations.h"
#include "gpu/kernels/persistent/schedule.h"
#include "gpu/kernels/tensor/tensor.h"

// Instructions, counted in the code and rounded.
enum { ACCESS = 2, SHUFFLE_STEP = 6, FRAGMENT_LOAD = 6 };
// A warp was predicted to issue in about every third cycle, so three on each scheduler fill it.
enum { SATURATING_THREADS = 384 };

typedef struct {
  const xg_loop_schedule *schedule;
  const xg_cost_table *costs;
  double neighbours;  // Blocks on one multiprocessor.
} timer;

// For threads that each run so many instructions.
static double issue_seconds(const timer *self, double instructions, double threads) {
  double rate = self->costs->operations_per_second * self->costs->issue_share /
                self->schedule->target->multiprocessors;
  return instructions * fmax(threads * self->neighbours, SATURATING_THREADS) / rate;
}

static double operations_per_element(const xg_section *section) {
  double operations = 0;
  for (int i = 0; i < section->node_count; i++) {
    const xg_node *node = &section->nodes[i];
    // Scalars are the same for all elements, and mostly for all phases.
    if (node->is_hero || (!node->is_root && xg_index_space(node->instruction).count == 0 &&
                          !xg_is_expensive(node->instruction)))
      continue;
    operations +=
        node->demands.count * (node->is_input ? 1 : xg_operation_weight(node->instruction));
  }
  return operations;
}

static bool reads_global_memory(const xg_phase *phase) {
  for (int i = 0; i < phase->section->inputs.count; i++)
    if (phase->paths[i] == XG_PATH_GLOBAL || phase->paths[i] == XG_PATH_OPERAND) return true;
  return false;
}

// One multiprocessor draws more than its even share while others are idle. What other blocks wrote
// is in L2.
static double fetch_seconds(const timer *self, double bytes, xg_path path) {
  double multiprocessors = self->schedule->target->multiprocessors;
  double share = 1 / fmin((double)xg_grid_blocks(self->schedule), multiprocessors);
  double rate =
      path == XG_PATH_GLOBAL ? self->costs->l2_bytes_per_second : xg_memory_rate(self->costs);
  double most = xg_memory_rate(self->costs) * self->costs->lone_bandwidth_factor / multiprocessors;
  return bytes * self->neighbours / fmin(rate * share, most);
}

// A block reads no more of an input than it has, nor than its phase has positions.
static double input_seconds(const timer *self, const xg_phase *phase, double positions) {
  double seconds = 0;
  for (int i = 0; i < phase->section->inputs.count; i++) {
    const xg_node *input = phase->section->inputs.items[i];
    const xg_shape *shape = input->instruction->shape;
    double bytes = fmin(positions, (double)xg_element_count(shape)) * xg_type_bytes(shape->type);
    if (input->demands.count > 0 &&
        (phase->paths[i] == XG_PATH_GLOBAL || phase->paths[i] == XG_PATH_OPERAND))
      seconds += fetch_seconds(self, bytes, phase->paths[i]);
  }
  return seconds;
}

static double elements_seconds(const timer *self, const xg_phase *phase) {
  double threads = self->schedule->threads, vectors = (double)phase->walk.vectors;
  double steps = ceil(vectors / threads), elements = vectors * phase->walk.lanes;
  double each = steps * (phase->walk.lanes * operations_per_element(phase->section) + ACCESS);
  return issue_seconds(self, each, phase->partition.count == 1 ? threads : fmin(vectors, threads)) +
         input_seconds(self, phase, elements) +
         (steps - 1) * reads_global_memory(phase) * self->costs->cache_latency_seconds;
}

static double fold_seconds(const timer *self, const xg_phase *phase) {
  const xg_fold_phase *fold = &phase->fold;
  double threads = self->schedule->threads, results = (double)xg_tile_elements(&phase->partition);
  double sweeps = ceil(results * (double)fold->width / threads);
  double positions = results * (double)fold->length;
  double steps = ceil((double)fold->length / fold->lanes / (double)fold->width);
  double each = ACCESS, fetching = fetch_seconds(self, positions * sizeof(float), XG_PATH_GLOBAL);
  if (phase->kind == XG_PHASE_FOLD) {
    each = fold->lanes * operations_per_element(phase->section);
    fetching = input_seconds(self, phase, positions);
    for (int i = 0; i < fold->held.count; i++)
      fetching -= fetch_seconds(
          self, positions * xg_type_bytes(fold->held.items[i]->instruction->shape->type),
          XG_PATH_OPERAND);
  }
  return issue_seconds(self, sweeps * (steps * each + SHUFFLE_STEP * log2((double)fold->width)),
                       threads) +
         fmax(fetching, 0) + (fold->width > XG_WARP_SIZE) * self->costs->block_barrier_seconds;
}

static double product_seconds(const timer *self, const xg_phase *phase) {
  const xg_product_phase *product = &phase->product;
  const xg_shape *factor = phase->anchor->operands[0]->shape;
  xg_product_axes each = product->each, warps = product->warps;
  double threads = XG_WARP_SIZE * warps.weights * warps.vectors * warps.depth;
  double mmas = 2.0 * each.weights * each.vectors * each.depth;
  double loads = each.depth *
                 (each.vectors + (product->weights_path != XG_PATH_REGISTERS) * 2.0 * each.weights);
  double tensor_rate = self->costs->tensor_operations_per_second * self->costs->mma_share /
                       self->schedule->target->multiprocessors;
  double line = (double)factor->dimensions[1] * xg_type_bytes(factor->type), fetching = 0;
  for (int i = 0; i < phase->section->inputs.count; i++)
    if (phase->paths[i] == XG_PATH_GLOBAL)
      fetching =
          fetch_seconds(self, line * (double)product->extents[!product->side], XG_PATH_GLOBAL);
  // With few loads in flight, weights come at about half the rate.
  if (product->weights_path == XG_PATH_OPERAND)
    fetching +=
        2 * fetch_seconds(self, line * (double)product->extents[product->side], XG_PATH_OPERAND);
  double operations =
      2.0 * XG_FRAGMENT_ROWS * XG_FRAGMENT_COLUMNS * 16 * mmas * threads / XG_WARP_SIZE;
  return issue_seconds(self, FRAGMENT_LOAD * loads + 4.0 * ACCESS * each.weights * each.vectors,
                       threads) +
         operations * self->neighbours / tensor_rate + fetching;
}

// Clusters lie within groups of multiprocessors, which leaves about a tenth of them over.
static double count_waves(const xg_loop_schedule *schedule, double *out_neighbours) {
  enum { REGISTERS = 64, REGISTERS_WITH_WEIGHTS = 128 };
  const xg_target *target = schedule->target;
  int room = xg_blocks_per_multiprocessor(
      target, schedule->threads, schedule->body->has_products ? REGISTERS_WITH_WEIGHTS : REGISTERS,
      schedule->shared_bytes);
  double usable = target->multiprocessors * (schedule->uses_clusters ? 0.9 : 1);
  double each = ceil((double)xg_grid_blocks(schedule) / usable);
  *out_neighbours = fmin(each, room);
  return ceil(each / room);
}

double xg_persistent_trip_seconds(const xg_loop_schedule *schedule) {
  timer self = {schedule, schedule->target->costs, 1};
  double waves = count_waves(schedule, &self.neighbours);
  double seconds =
      schedule->barriers * (schedule->uses_clusters ? self.costs->cluster_barrier_seconds
                                                    : self.costs->grid_barrier_seconds);
  for (int i = 0; i < schedule->phases.count; i++) {
    const xg_phase *phase = schedule->phases.items[i];
    if (i > 0 && phase->stage > schedule->phases.items[i - 1]->stage)
      seconds += self.costs->block_barrier_seconds;
    seconds += phase->kind == XG_PHASE_ELEMENTS  ? elements_seconds(&self, phase)
               : phase->kind == XG_PHASE_PRODUCT ? product_seconds(&self, phase)
                                                 : fold_seconds(&self, phase);
  }
  return waves * seconds;
}

// Each element of the state that is read in full is read once, and written if it changes.
static double bytes_of_state(const xg_loop_body *body, const xg_instruction *instruction) {
  if (instruction->opcode == XG_OPCODE_TUPLE) return 0;
  double bytes = 0;
  for (int i = 0; i < instruction->operand_count; i++) {
    const xg_instruction *operand = instruction->operands[i];
    if (xg_element_read(operand) < 0) continue;
    const xg_instruction *part =
        instruction->opcode == XG_OPCODE_DYNAMIC_UPDATE_SLICE ? instruction->operands[1]
        : instruction->opcode == XG_OPCODE_DYNAMIC_SLICE || instruction->opcode == XG_OPCODE_GATHER
            ? instruction
            : operand;
    bytes += (double)xg_shape_bytes(part->shape) * (body->is_invariant[operand->id] ? 1 : 2) /
             (part == operand ? xg_max(1, operand->use_count) : 1);
  }
  return bytes;
}

// There is a kernel for each hero in the longest chain of them, and one for what follows.
double xg_launched_trip_seconds(const xg_target *target, const xg_loop_body *body) {
  const xg_cost_table *costs = target->costs;
  xg_arena scratch = {0};
  double *ends = XG_NEW_ARRAY(&scratch, double, body->loop.body->instructions.count);
  double chain = 0, bytes = 0, work = 0;
  XG_EACH(instruction, body->loop.body) {
    double *end = &ends[instruction->id];
    for (int i = 0; i < instruction->operand_count; i++)
      *end = fmax(*end, ends[instruction->operands[i]->id]);
    if (instruction->opcode == XG_OPCODE_PARAMETER || instruction->opcode == XG_OPCODE_TUPLE)
      continue;
    double count = (double)xg_list_product(xg_index_space(instruction));
    if (instruction->opcode == XG_OPCODE_DOT) {
      const xg_shape *factor = instruction->operands[0]->shape;
      *end += costs->small_kernel_seconds + costs->library_start_seconds / 2 +
              count * (double)factor->dimensions[1] * xg_type_bytes(factor->type) /
                  (costs->tensor_operations_per_second * costs->library_share);
    } else if (xg_is_long_reduce(instruction)) {
      *end += costs->small_kernel_seconds;
    }
    if (instruction->opcode != XG_OPCODE_DYNAMIC_UPDATE_SLICE)
      work += count * xg_operation_weight(instruction);
    bytes += bytes_of_state(body, instruction);
    chain = fmax(chain, *end);
  }
  xg_arena_release(&scratch);
  return chain + xg_streaming_seconds(target, 0) +
         (body->loop.trip_count < 0 ? costs->while_trip_seconds : 0) +
         xg_overlapped_seconds(target, bytes / xg_memory_rate(costs),
                               work / (costs->operations_per_second * costs->issue_share));
}
