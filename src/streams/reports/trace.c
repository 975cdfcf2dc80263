// The Trace Event format: one process for the run, one thread for each stream, times in
// microseconds.
#include <inttypes.h>
#include <math.h>

#include "streams/placement.h"
#include "streams/reports/timeline.h"

static void print_field(xg_text *text, const char *key, const char *value) {
  xg_text_printf(text, "\"%s\":", key);
  xg_text_append_json_string(text, value ? value : "");
}

// Printed from integers, so that the caller's locale cannot put a comma in.
static void print_microseconds(xg_text *text, const char *key, double nanoseconds) {
  int64_t whole = nanoseconds < 0x1p62 ? (int64_t)nanoseconds : (int64_t)1 << 62;
  xg_text_printf(text, ",\"%s\":%" PRId64 ".%03d", key, whole / 1000, (int)(whole % 1000));
}

static void print_track_name(xg_text *text, const char *kind, int stream, const char *name) {
  xg_text_printf(text, "{\"ph\":\"M\",\"pid\":1,\"tid\":%d,\"name\":\"%s_name\",\"args\":{",
                 stream + 1, kind);
  print_field(text, "name", name);
  xg_text_append(text, "}}");
}

// Both ends are rounded, not the length, so that neighbours never overlap.
static void print_span(xg_text *text, const xg_span *span) {
  const xg_step *step = span->step;
  double start = fmax(round(span->start * 1e9), 0);
  double end = fmax(round((span->start + span->seconds) * 1e9), start);
  xg_text_printf(text, ",\n{\"ph\":\"X\",\"pid\":1,\"tid\":%d,\"cat\":\"%s\",", span->stream + 1,
                 xg_step_kind_name(step->kind));
  print_field(text, "name", step->name && step->name[0] ? step->name : xg_step_label(step));
  print_microseconds(text, "ts", start);
  print_microseconds(text, "dur", end - start);
  xg_text_append(text, ",\"args\":{");
  print_field(text, "source", step->source);
  xg_text_printf(text, ",\"bytes\":%.0f,\"operations\":%.0f}}", step->cost.bytes,
                 step->cost.operations);
}

void xg_timeline_print_trace(xg_text *text, const xg_plan *plan, const xg_timeline *timeline) {
  xg_arena arena = {0};
  const char *origin = timeline->measured    ? "measured"
                       : timeline->predicted ? "predicted, not measured on a GPU"
                                             : "estimate, not measured on a GPU";
  xg_text_append(text, "{\"displayTimeUnit\":\"ns\",\"otherData\":{");
  print_field(text, "timing", origin);
  xg_text_append(text, "},\"traceEvents\":[\n");
  print_track_name(text, "process", 0,
                   xg_arena_printf(&arena, "%s (%s)", plan->name ? plan->name : "run", origin));
  int stream_count = 1;
  for (int i = 0; i < timeline->spans.count; i++)
    stream_count = (int)xg_max(stream_count, timeline->spans.items[i].stream + 1);
  for (int i = 0; i < stream_count; i++) {
    xg_text_append(text, ",\n");
    print_track_name(text, "thread", i, xg_arena_printf(&arena, "stream %d", i));
  }
  for (int i = 0; i < timeline->spans.count; i++) print_span(text, &timeline->spans.items[i]);
  xg_text_append(text, "\n]}\n");
  xg_arena_release(&arena);
}
