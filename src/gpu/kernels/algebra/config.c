#include "gpu/kernels/algebra/config.h"

#include <math.h>

#include "core/ir/lapack_call.h"

enum {
  // Blocks take no more matrices than fit in this, so that several share a multiprocessor and one's
  // loads overlap another's arithmetic.
  USUAL_SHARED_BYTES = 40 << 10,
  // A thread takes a system's rows in turn. At this order that is predicted to take as long as
  // cuBLAS.
  LARGEST_SOLVED_ORDER = 64,
  // One block is predicted to take about as long over this many steps as cuSOLVER does. Beyond, it
  // wins only where cuSOLVER would take the matrices in several turns.
  MOST_STEPS_OF_FEW = 128,
  MANY_MATRICES = 16,
  // A shared solve makes about twice the accesses, so it must bring many more threads.
  UNKNOWNS_PER_SHARED_SYSTEM = 8,
};

static bool describe_call(const xg_factorization *problem, xg_matrix_config *config) {
  config->batch = problem->batch;
  config->rows = problem->rows;
  config->columns = problem->columns;
  config->steps = xg_min(problem->rows, problem->columns);
  switch (problem->routine) {
    case XG_LAPACK_LU: config->task = XG_MATRIX_LU; return problem->rows == problem->columns;
    case XG_LAPACK_QR: config->task = XG_MATRIX_QR; return true;
    case XG_LAPACK_Q:
      config->task = XG_MATRIX_Q;
      config->steps = problem->reflections;
      return true;
    default: return false;
  }
}

static bool describe(const xg_instruction *instruction, xg_matrix_config *out_config) {
  xg_factorization problem;
  if (xg_match_lapack_call(instruction, &problem)) {
    *out_config = (xg_matrix_config){.type = instruction->operands[0]->shape->type};
    return describe_call(&problem, out_config);
  }
  bool solves = instruction->opcode == XG_OPCODE_TRIANGULAR_SOLVE;
  const xg_shape *shape = instruction->shape;
  if ((!solves && instruction->opcode != XG_OPCODE_CHOLESKY) || xg_element_count(shape) == 0)
    return false;
  int64_t order = instruction->operands[0]->shape->dimensions[shape->rank - 1];
  int64_t batch = xg_list_product((xg_list){shape->rank - 2, shape->dimensions});
  *out_config = (xg_matrix_config){.task = solves ? XG_MATRIX_SOLVE : XG_MATRIX_CHOLESKY,
                                   .type = shape->type,
                                   .batch = batch,
                                   .rows = order,
                                   .columns = xg_element_count(shape) / batch / order,
                                   .steps = order,
                                   .triangle = instruction->attributes.triangular};
  if (!solves || out_config->columns * UNKNOWNS_PER_SHARED_SYSTEM > order)
    return !solves || order <= LARGEST_SOLVED_ORDER;
  out_config->task = XG_MATRIX_SHARED_SOLVE;
  out_config->rows = out_config->columns;
  out_config->columns = order;
  return true;
}

int64_t xg_matrix_pitch(const xg_matrix_config *config, int64_t rows, int64_t columns) {
  int64_t size = rows * xg_row_pitch(columns), wanted = config->columns % XG_WARP_SIZE;
  return size + (wanted - size % XG_WARP_SIZE + XG_WARP_SIZE) % XG_WARP_SIZE;
}

// Beside the matrix there is a solve's triangle, or a number for each step.
static int64_t bytes_of_one(const xg_matrix_config *config) {
  int64_t beside = xg_solves(config)
                       ? xg_matrix_pitch(config, config->steps, config->steps)
                       : xg_matrix_pitch(config, 1, config->steps + XG_REFLECTION_SCALARS);
  return (xg_matrix_pitch(config, config->rows, config->columns) + beside) *
         xg_type_bytes(config->type);
}

static int64_t shared_bytes(const xg_matrix_config *config, int64_t matrices) {
  return matrices * bytes_of_one(config) + (int64_t)2 * XG_VECTOR_BYTES;  // Each array is aligned.
}

bool xg_fits_block_matrices(const xg_target *target, const xg_instruction *instruction) {
  xg_matrix_config config;
  return describe(instruction, &config) && (config.type == XG_F32 || config.type == XG_F64) &&
         xg_max(config.rows, config.columns) <= XG_BLOCK_THREADS &&
         (config.steps <= MOST_STEPS_OF_FEW || config.batch >= MANY_MATRICES) &&
         shared_bytes(&config, 1) <= target->shared_bytes_per_block;
}

// On average a step passes over half of each column, with about three accesses for each element.
static void estimate_steps(xg_section *section, const xg_matrix_config *config) {
  enum { ACCESSES = 3, ROWS_PER_PHASE = 16 };
  const xg_cost_table *costs = section->target->costs;
  double rows = (double)config->steps * (double)config->rows / 2;
  section->extra_operations = (double)config->batch * (double)config->columns * rows;
  section->extra_seconds =
      fmax(((double)config->steps + rows / ROWS_PER_PHASE) * costs->block_phase_seconds,
           section->extra_operations * ACCESSES * xg_type_bytes(config->type) /
               costs->l1_bytes_per_second);
}

static bool configure_block_matrices(xg_section *section, xg_node *hero, int variant) {
  (void)variant;
  xg_matrix_config *config = section->config = XG_NEW(section->arena, xg_matrix_config);
  XG_EACH(instruction, hero->instruction->called[0]) {
    if (describe(instruction, config)) break;
  }
  int64_t most =
      xg_min(section->threads / config->columns, USUAL_SHARED_BYTES / bytes_of_one(config));
  config->block_matrices =
      xg_max(1, xg_min(most, config->batch / section->target->multiprocessors));
  section->blocks = xg_ceil_divide(config->batch, config->block_matrices);
  section->shared_bytes = shared_bytes(config, config->block_matrices);
  section->serial_steps = 2;
  estimate_steps(section, config);
  const double reads[] = {1, 1};
  return xg_analyze_around_hero(section, hero,
                                (xg_hero_usage){reads, !xg_is_tuple(hero->instruction->shape)});
}

static void print_block_matrices(xg_text *text, const xg_section *section) {
  const xg_matrix_config *config = section->config;
  xg_text_printf(text, ",\"matrices\":%d", (int)config->block_matrices);
}

static bool is_block_matrices(const xg_instruction *instruction) {
  return xg_has_family(instruction, XG_BLOCK_MATRICES);
}

const xg_family xg_block_matrix_family = {.name = XG_BLOCK_MATRICES,
                                          .owns = is_block_matrices,
                                          .configure = configure_block_matrices,
                                          .emit = xg_emit_block_matrices,
                                          .print = print_block_matrices,
                                          .stands_alone = true};
