// Says why each array between two steps stayed in memory, for the report.
#include "core/passes/toolkit.h"
#include "gpu/fusion/graph.h"

static bool is_intermediate(const xg_fusion_graph *graph, const xg_instruction *array) {
  xg_group_vector readers = graph->readers[array->id];
  for (int i = 0; i < readers.count; i++) {
    xg_instruction_vector outputs = readers.items[i]->summary.outputs;
    if (outputs.count == 0 || outputs.items[0] == graph->computation->root)
      return readers.items[i]->is_launch;
  }
  return readers.count > 0;
}

// Why an array must be in memory for a reader that is no kernel of ours. Reshapes and tuples launch
// nothing, so the reason lies with whatever reads those.
static const char *need_of_reader(const xg_fusion_graph *graph, const xg_group *reader) {
  while (!reader->is_launch && reader->summary.outputs.count > 0) {
    xg_group_vector next = graph->readers[reader->summary.outputs.items[0]->id];
    if (next.count == 0) return "an operation with a side effect reads it";
    reader = next.items[0];
    for (int i = 1; i < next.count && reader->is_fusible; i++) reader = next.items[i];
  }
  if (reader->summary.outputs.count == 0) return "it is a result";
  if (reader->is_fusible) return "its reader takes it from memory, under another shape";
  return xg_is_control_flow(reader->summary.outputs.items[0]) ? "it goes into a loop or a branch"
                                                              : "a library call reads it";
}

static bool is_left_to_library(const xg_group *group) {
  return group->is_fusible && !group->summary.choice.family->emit;
}

// A refusal concerns a whole group, so what the array's own readers need comes first.
static const char *reason_for(const xg_fusion_graph *graph, const xg_instruction *array) {
  const xg_group *home = graph->home[array->id];
  if (!home->is_fusible || is_left_to_library(home)) return "a library call writes it";
  xg_group_vector readers = graph->readers[array->id];
  for (int i = 0; i < readers.count; i++) {
    if (is_left_to_library(readers.items[i])) return "a library call reads it";
    if (!readers.items[i]->is_fusible) return need_of_reader(graph, readers.items[i]);
  }
  return graph->refusals[array->id] ? graph->refusals[array->id] : "several kernels read it";
}

void xg_add_remarks(const xg_fusion_graph *graph) {
  XG_EACH(array, graph->computation) {
    if (xg_is_array(array->shape) && is_intermediate(graph, array) &&
        graph->home[array->id]->is_launch)
      array->remark = reason_for(graph, array);
  }
}
