// A block's warpgroups branch into their roles, and the consumers take the registers that the
// producer's has no use for.
#include "gpu/cost/kernel.h"
#include "gpu/kernels/tensor/warpgroups.h"

enum {
  REGISTER_UNIT = 8,
  MOST_REGISTERS = 232,  // That a consumer asks for, as in CUTLASS.
  OTHER_REGISTERS = 26,  // That ptxas asks for beside those of a wgmma.
  CONSUMER_BARRIER = 1,
  EPILOGUE_BARRIER = 2,
};

static int round_down_registers(int count) { return count / REGISTER_UNIT * REGISTER_UNIT; }

// ptxas gives a kernel that moves registers all that its one block can have.
int xg_launch_registers(xg_roles roles) {
  return round_down_registers(XG_REGISTERS_PER_MULTIPROCESSOR / xg_role_threads(roles));
}

static bool moves_registers(xg_roles roles) { return xg_launch_registers(roles) < MOST_REGISTERS; }

// The counts that leave nothing over with two consumers, and with three.
static int producer_registers(xg_roles roles) {
  if (roles.has_lean_producer) return 24;
  return roles.consumers + roles.epilogue_groups == 2 ? 40 : 32;
}

static int consumer_registers(xg_roles roles) {
  int launch = xg_launch_registers(roles);
  int share = round_down_registers((launch - producer_registers(roles)) / roles.consumers);
  return (int)xg_min(launch + share, MOST_REGISTERS + roles.has_lean_producer * REGISTER_UNIT);
}

bool xg_consumers_can_hold(xg_roles roles, int registers, int in_one_product) {
  return registers + OTHER_REGISTERS <= consumer_registers(roles) &&
         in_one_product + OTHER_REGISTERS <= xg_launch_registers(roles);
}

void xg_use_roles(xg_section *section, xg_roles roles) {
  section->threads = xg_role_threads(roles);
  section->resident_blocks = 1;
  section->registers = xg_launch_registers(roles);
}

// What a team hides of its block.
typedef struct {
  xg_team team;
  const xg_section *section;
  xg_expression thread;
} block_view;

static block_view enter_team(xg_elemental *emitter, int first_group, int groups, int barrier) {
  xg_team team = {first_group * XG_WARPGROUP_SIZE, groups * XG_WARPGROUP_SIZE, barrier};
  block_view block = {xg_set_team(emitter->kernel, team), emitter->section, emitter->thread};
  xg_section *narrowed = xg_arena_copy(emitter->algebra->arena, block.section, sizeof *narrowed);
  narrowed->threads = team.threads;
  emitter->section = narrowed;
  emitter->thread = xg_bind(emitter, xg_thread_index(emitter->kernel), team.threads);
  return block;
}

static void leave_team(xg_elemental *emitter, block_view block) {
  xg_set_team(emitter->kernel, block.team);
  emitter->section = block.section;
  emitter->thread = block.thread;
}

static void run_producer(xg_elemental *emitter, xg_roles roles, const xg_role_code *code) {
  if (moves_registers(roles)) xg_decrease_registers(emitter->kernel, producer_registers(roles));
  XG_IF(emitter->kernel, xg_emit_is_zero(emitter, emitter->thread)) {
    code->produce(emitter, code->state);
  }
}

static void run_consumer(xg_elemental *emitter, xg_roles roles, const xg_role_code *code,
                         xg_value group) {
  xg_kernel *kernel = emitter->kernel;
  if (moves_registers(roles)) xg_increase_registers(kernel, consumer_registers(roles));
  block_view block = enter_team(emitter, 1, roles.consumers, CONSUMER_BARRIER);
  code->consume(emitter, code->state,
                xg_bind(emitter, xg_add_integer(kernel, group, -1), roles.consumers));
  leave_team(emitter, block);
}

static void run_epilogue(xg_elemental *emitter, xg_roles roles, const xg_role_code *code) {
  block_view block =
      enter_team(emitter, 1 + roles.consumers, roles.epilogue_groups, EPILOGUE_BARRIER);
  code->finish(emitter, code->state);
  leave_team(emitter, block);
}

void xg_run_roles(xg_elemental *emitter, xg_roles roles, const xg_role_code *code) {
  xg_kernel *kernel = emitter->kernel;
  // The shuffle tells ptxas that a warp agrees on it, so descriptors stay in uniform registers.
  xg_value group = xg_divide_integer(kernel, xg_thread_index(kernel), XG_WARPGROUP_SIZE);
  group = xg_shuffle(kernel, XG_SHUFFLE_FROM, group, xg_s32(kernel, 0));
  XG_IF(kernel, xg_compare_integer(kernel, XG_EQ, group, 0)) {
    run_producer(emitter, roles, code);
    xg_else(kernel);
    if (roles.epilogue_groups == 0) {
      run_consumer(emitter, roles, code, group);
      continue;
    }
    XG_IF(kernel, xg_compare_integer(kernel, XG_LE, group, roles.consumers)) {
      run_consumer(emitter, roles, code, group);
      xg_else(kernel);
      run_epilogue(emitter, roles, code);
    }
  }
}
