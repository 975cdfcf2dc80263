// What only a whole program shows.
#include "sim/engine/ptx/loader.h"

enum { GUESS_DISTANCE = 256 };

typedef struct {
  xg_sim_instruction *instructions;
  int count;
  int *finish;   // When a depth-first search left each instruction, from 1; zero if never reached.
  int *pending;  // How many forward edges into each are from instructions that have no rank yet.
  int *stack;
} flow_graph;

// The successor with an index, or -1 past the last.
static int successor(const flow_graph *graph, int position, int index) {
  const xg_sim_instruction *instruction = &graph->instructions[position];
  switch (instruction->action) {
    case XG_SIM_BRANCH_INDEXED: return index < instruction->immediate ? position + 1 + index : -1;
    case XG_SIM_BRANCH:
      if (index == 0) return (int)instruction->immediate;
      return index == 1 && instruction->guard ? position + 1 : -1;
    case XG_SIM_EXIT: return index == 0 && instruction->guard ? position + 1 : -1;
    default: return index == 0 ? position + 1 : -1;
  }
}

static void search(xg_arena *arena, const flow_graph *graph) {
  int *visited_successors = XG_NEW_ARRAY(arena, int, graph->count), depth = 1, clock = 0;
  while (depth > 0) {
    int position = graph->stack[depth - 1];
    int next = successor(graph, position, visited_successors[position]++);
    if (next < 0)
      graph->finish[graph->stack[--depth]] = ++clock;
    else if (!visited_successors[next])
      graph->stack[depth++] = next;
  }
}

// Only an edge that closes a loop leads to an instruction that the search left no earlier.
static bool is_forward(const flow_graph *graph, int from, int to) {
  return graph->finish[to] < graph->finish[from];
}

// Ranks in the order of the text, except that an instruction waits for all the paths into it.
// Compilers move rare blocks to the end, and lanes that take one must still meet the others.
static void rank_instructions(const flow_graph *graph) {
  for (int from = 0; from < graph->count; from++)
    for (int index = 0, to; (to = successor(graph, from, index)) >= 0; index++)
      graph->pending[to] += is_forward(graph, from, to);
  int32_t rank = 0;
  for (int scanned = 0; scanned < graph->count; scanned++) {
    graph->stack[0] = scanned;
    for (int depth = graph->pending[scanned] == 0; depth > 0;) {
      int from = graph->stack[--depth];
      graph->instructions[from].rank = rank++;
      for (int index = 0, to; (to = successor(graph, from, index)) >= 0; index++)
        if (is_forward(graph, from, to) && --graph->pending[to] == 0 && to < scanned)
          graph->stack[depth++] = to;
    }
  }
}

// Compilers start a compare-and-swap loop with a plain load, which the swap then validates.
static bool is_guess_for(const xg_sim_instruction *load, const xg_sim_instruction *swap) {
  if (load->action != XG_SIM_LOAD || load->form.space > XG_SIM_SHARED ||
      load->form.flags & XG_SIM_NONCOHERENT)
    return false;
  if (xg_sim_bits(load->form.type) * load->form.count !=
      xg_sim_bits(swap->form.type) * swap->form.count)
    return false;
  return (load->operands[0] == swap->operands[0] && load->immediate == swap->immediate) ||
         load->operands[1] == swap->operands[1 + swap->form.count];
}

static void mark_guesses(xg_sim_instruction *instructions, int count) {
  for (int swap = 0; swap < count; swap++) {
    if (instructions[swap].action != XG_SIM_ATOMIC || instructions[swap].form.mode != XG_SIM_CAS)
      continue;
    for (int64_t load = xg_max(0, swap - GUESS_DISTANCE);
         load < xg_min(count, swap + GUESS_DISTANCE); load++)
      if (instructions[load].rank < instructions[swap].rank &&
          is_guess_for(&instructions[load], &instructions[swap]))
        instructions[load].form.flags |= XG_SIM_GUESS;
  }
}

xg_sim_results xg_sim_results_of(const xg_sim_instruction *instruction) {
  int count = instruction->form.count, sums = xg_sim_accumulator_registers(instruction->form);
  switch (instruction->action) {
    case XG_SIM_COMPUTE:
    case XG_SIM_READ_SPECIAL:
    case XG_SIM_ACTIVE_MASK:
    case XG_SIM_MAP_SHARED:
    case XG_SIM_RANK_OF_SHARED: return (xg_sim_results){0, 1};
    case XG_SIM_LOAD:
    case XG_SIM_ATOMIC: return (xg_sim_results){1, count};
    case XG_SIM_MBARRIER_ARRIVE:
    case XG_SIM_MBARRIER_WAIT:
    case XG_SIM_VOTE:
    case XG_SIM_REDUCE:
    case XG_SIM_MOVE_MATRIX: return (xg_sim_results){1, 1};
    case XG_SIM_SHUFFLE:
    case XG_SIM_MATCH:
    case XG_SIM_ELECT: return (xg_sim_results){1, 2};
    case XG_SIM_BARRIER: return (xg_sim_results){3, 1};
    case XG_SIM_LOAD_MATRIX: return (xg_sim_results){2, count};
    case XG_SIM_MULTIPLY_MATRIX: return (xg_sim_results){1, sums};
    case XG_SIM_WGMMA: return (xg_sim_results){XG_SIM_WGMMA_SUMS, sums};
    default: return (xg_sim_results){0, 0};
  }
}

void xg_sim_analyze(xg_arena *arena, xg_sim_instruction *instructions, int count) {
  flow_graph graph = {instructions, count, XG_NEW_ARRAY(arena, int, count),
                      XG_NEW_ARRAY(arena, int, count), XG_NEW_ARRAY(arena, int, count)};
  search(arena, &graph);
  rank_instructions(&graph);
  mark_guesses(instructions, count);
}
