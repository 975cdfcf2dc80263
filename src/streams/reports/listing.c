#include "streams/reports/listing.h"

#include <inttypes.h>

#include "streams/libraries/library.h"
#include "streams/placement.h"
#include "streams/reports/statistics.h"

// Names come from the module, so none may break a line or reach the terminal as a control code.
static void print_name(xg_text *text, const char *name) {
  for (const char *next = name; next && *next; next++)
    xg_text_append_bytes(text, (unsigned char)*next < ' ' || *next == 0x7f ? "?" : next, 1);
}

static void print_arrays(xg_text *text, const char *role, const char *partner,
                         const xg_plan_array *arrays, int count) {
  for (int i = 0; i < count; i++) {
    xg_text_printf(text, "%s%d ", role, i);
    xg_shape_print(text, arrays[i].shape);
    if (arrays[i].name && arrays[i].name[0]) xg_text_append(text, " ");
    print_name(text, arrays[i].name);
    if (arrays[i].donation >= 0)
      xg_text_printf(text, ", in one buffer with %s%d", partner, arrays[i].donation);
    xg_text_append(text, "\n");
  }
}

static void print_slice(xg_text *text, const xg_slice *slice) {
  switch (slice->space) {
    case XG_SPACE_NONE: xg_text_append(text, "none"); return;
    case XG_SPACE_ARGUMENT: xg_text_printf(text, "argument%d", slice->index); break;
    case XG_SPACE_RESULT: xg_text_printf(text, "result%d", slice->index); break;
    case XG_SPACE_TEMPORARY: xg_text_append(text, "temporary"); break;
    case XG_SPACE_CONSTANT: xg_text_append(text, "constant"); break;
    case XG_SPACE_COUNTER: xg_text_append(text, "counter"); break;
    case XG_SPACE_CANCELLATION: xg_text_append(text, "cancellation"); break;
  }
  xg_text_printf(text, "[%" PRId64 ":%" PRId64 "]", slice->offset, slice->offset + slice->size);
}

static void print_tensor_map(xg_text *text, const xg_plan_tensor_map *map) {
  bool is_im2col = map->mode == XG_TENSOR_MAP_IM2COL;
  xg_text_printf(text, " %s{buffer %d, %s", is_im2col ? "im2col" : "tiled", map->buffer,
                 map->tf32 ? "tf32" : xg_type_name(map->type));
  for (int i = 0; i < map->rank; i++)
    xg_text_printf(text, "%c%" PRId64, i ? 'x' : ' ', map->dimensions[i]);
  for (int i = 0; i < (is_im2col ? 2 : map->rank); i++)
    xg_text_printf(text, "%s%d", i ? "x" : ", box ", map->box[i]);
  if (map->swizzle_bytes) xg_text_printf(text, ", swizzle %d", map->swizzle_bytes);
  xg_text_append(text, "}");
}

static void print_kernel(xg_text *text, const xg_plan_kernel *kernel) {
  xg_text_append(text, " ");
  print_name(text, kernel->name);
  xg_text_printf(text, "<<<%" PRId64 ", %" PRId64, kernel->blocks, kernel->threads);
  if (kernel->dynamic_shared_bytes)
    xg_text_printf(text, ", %" PRId64, kernel->dynamic_shared_bytes);
  xg_text_append(text, ">>>");
  const xg_launch_attributes *attributes = &kernel->attributes;
  if (attributes->cluster_blocks) xg_text_printf(text, " cluster=%d", attributes->cluster_blocks);
  if (attributes->cooperative) xg_text_append(text, " cooperative");
  if (attributes->dependent) xg_text_append(text, " dependent");
  for (int i = 0; i < kernel->parameter_count; i++)
    if (kernel->parameters[i].kind == XG_PARAMETER_TENSOR_MAP)
      print_tensor_map(text, &kernel->parameters[i].tensor_map);
}

static void print_collective(xg_text *text, const xg_plan *plan,
                             const xg_plan_collective *collective) {
  static const char *const reductions[] = {[XG_BY_SUM] = "sum",
                                           [XG_BY_PRODUCT] = "product",
                                           [XG_BY_MAXIMUM] = "maximum",
                                           [XG_BY_MINIMUM] = "minimum"};
  const xg_plan_grouping *grouping = &plan->distribution->groupings[collective->grouping];
  xg_text_printf(text, " %s", xg_collective_names[collective->kind]);
  if (xg_collective_reduces(collective->kind))
    xg_text_printf(text, " %s %s", xg_type_name(collective->type),
                   reductions[collective->reduction]);
  xg_text_printf(text, " groups=%dx%d", grouping->rank_count / grouping->group_size,
                 grouping->group_size);
}

static void print_details(xg_text *text, const xg_plan *plan, const xg_placed_step *placed) {
  const xg_step *step = placed->step;
  const xg_library_call *call = xg_find_library_call(step->kind);
  if (call) call->print(text, step);
  switch (step->kind) {
    case XG_STEP_KERNEL: print_kernel(text, &plan->kernels[step->kernel]); break;
    case XG_STEP_CUSTOM_CALL:
      xg_text_append(text, " ");
      print_name(text, step->custom_call.target);
      break;
    case XG_STEP_COLLECTIVE: print_collective(text, plan, &step->collective); break;
    case XG_STEP_RECORD:
    case XG_STEP_WAIT: xg_text_printf(text, " event %d", placed->event); break;
    case XG_STEP_REPEAT: xg_text_printf(text, " %" PRId64 " times", step->trip_count); break;
    default: break;
  }
}

static void print_step(xg_text *text, const xg_plan *plan, const xg_placed_step *placed) {
  const xg_step *step = placed->step;
  xg_text_printf(text, "stream %d: ", placed->stream);
  if (placed->event < 0 && step->name && step->name[0]) {
    print_name(text, step->name);
    xg_text_append(text, " = ");
  }
  xg_text_append(text, xg_step_kind_name(step->kind));
  print_details(text, plan, placed);
  for (int i = 0; i < step->buffer_count; i++) {
    xg_text_append(text, i ? ", " : " (");
    print_slice(text, &step->buffers[i]);
  }
  if (step->buffer_count) xg_text_append(text, ")");
  if (step->source && step->source[0]) xg_text_append(text, "  // ");
  print_name(text, step->source);
  xg_text_append(text, "\n");
}

static void print_sequence(xg_text *text, const xg_plan *plan, const xg_placed_sequence *sequence,
                           int indent) {
  for (int i = 0; i < sequence->step_count; i++) {
    const xg_placed_step *placed = &sequence->steps[i];
    xg_text_printf(text, "%*s", indent, "");
    print_step(text, plan, placed);
    for (int j = 0; j < placed->step->sequence_count; j++) {
      xg_step_kind kind = placed->step->kind;
      xg_text_printf(text, "%*s", indent + 2, "");
      if (kind == XG_STEP_CONDITIONAL)
        xg_text_printf(text, "branch %d:\n", j);
      else
        xg_text_append(text, kind == XG_STEP_WHILE && j == 0 ? "condition:\n" : "body:\n");
      print_sequence(text, plan, &placed->sequences[j], indent + 4);
    }
  }
}

void xg_plan_print(xg_text *text, const xg_plan *plan) {
  xg_plan_statistics statistics = xg_plan_measure(plan);
  xg_text_append(text, "plan ");
  print_name(text, plan->name);
  xg_text_printf(text,
                 " for sm_%d%s\nkernels %" PRId64 ", launches %" PRId64 ", streams %" PRId64 "\n",
                 plan->architecture, plan->architecture_specific ? "a" : "", statistics.kernels,
                 statistics.launches, statistics.streams);
  xg_text_printf(text,
                 "bytes: temporary %" PRId64 ", counter %" PRId64 ", constant %" PRId64
                 ", workspace %" PRId64 "\n\n",
                 plan->temporary_bytes, plan->counter_bytes, plan->constant_bytes,
                 statistics.workspace_bytes);
  if (plan->distribution)
    xg_text_printf(text, "replicas %d, partitions %d\n", plan->distribution->replica_count,
                   plan->distribution->partition_count);
  print_arrays(text, "argument", "result", plan->arguments, plan->argument_count);
  print_arrays(text, "result", "argument", plan->results, plan->result_count);
  xg_text_append(text, "\n");
  xg_arena arena = {0};
  xg_placement placement = xg_place_plan(&arena, plan);
  print_sequence(text, plan, &placement.main, 0);
  xg_arena_release(&arena);
  if (!plan->portable) return;
  xg_text_append(text, "\nportable ");
  xg_plan_print(text, plan->portable);
}
