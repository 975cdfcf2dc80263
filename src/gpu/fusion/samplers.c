#include "gpu/fusion/samplers.h"

enum {
  LEAST_LAUNCHES = 20,  // That reading the array is worth, so that one more costs under 5%.
  SPARSENESS = 1000,    // A guess: a vocabulary has more words than this.
  MOST_READERS = 8,     // Bounds the search. An array with more is seldom overwritten early.
};

static bool is_large_temporary(const xg_fusion_graph *graph, const xg_instruction *array) {
  const xg_group *home = graph->home[array->id];
  int readers = graph->readers[array->id].count;
  double seconds = (double)xg_shape_bytes(array->shape) / xg_memory_rate(graph->target->costs);
  return seconds >= LEAST_LAUNCHES * xg_streaming_seconds(graph->target, 0) && home &&
         home->is_launch && readers > 1 && readers <= MOST_READERS;
}

static bool samples(const xg_group *group, const xg_instruction *array) {
  if (SPARSENESS * group->summary.cost.bytes > (double)xg_shape_bytes(array->shape)) return false;
  for (int i = 0; i < group->summary.members.count; i++) {
    const xg_instruction *member = group->summary.members.items[i];
    if (member->opcode == XG_OPCODE_GATHER && member->operands[0] == array) return true;
  }
  return false;
}

bool xg_is_sampler(const xg_fusion_graph *graph, const xg_group *group) {
  for (int i = 0; i < group->summary.inputs.count; i++) {
    const xg_instruction *array = group->summary.inputs.items[i];
    if (is_large_temporary(graph, array) && samples(group, array)) return true;
  }
  return false;
}

static bool reads_from(const xg_fusion_graph *graph, const xg_group *reader, const xg_group *home) {
  for (int i = 0; i < reader->summary.inputs.count; i++)
    if (graph->home[reader->summary.inputs.items[i]->id] == home) return true;
  return false;
}

bool xg_holds_up_sampler(const xg_fusion_graph *graph, const xg_group *partner,
                         const xg_group *reader) {
  for (int i = 0; i < reader->summary.inputs.count; i++) {
    const xg_instruction *array = reader->summary.inputs.items[i];
    if (!is_large_temporary(graph, array) || samples(reader, array)) continue;
    xg_group_vector others = graph->readers[array->id];
    for (int j = 0; j < others.count; j++)
      if (samples(others.items[j], array) &&
          (others.items[j] == partner || reads_from(graph, others.items[j], partner)))
        return true;
  }
  return false;
}
