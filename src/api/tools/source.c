// Sources, and the compiler's stages as text.
#include <string.h>

#include "api/compiler/tuning.h"
#include "api/tools/tools.h"
#include "core/base/monotonic.h"
#include "core/text/graphviz.h"
#include "core/text/printer.h"
#include "streams/reports/listing.h"

const char *xg_pass_name(int index, bool *out_required) {
  bool required = false;
  const char *name = index < 0 ? NULL : xg_compiler_pass_name(index, &required);
  if (out_required) *out_required = required;
  return name;
}

const char *xg_fusion_name(int index) { return index < 0 ? NULL : xg_fusion_strategy_name(index); }

xg_status xg_check_compile_options(const xg_compile_options *options) {
  xg_arena scratch = {0};
  xg_compile_job job;
  xg_status status = xg_compile_job_create(&scratch, NULL, 0, options, &job);
  xg_arena_release(&scratch);
  return status;
}

xg_status xg_write_file(const char *path, const void *bytes, size_t size) {
  XG_REQUIRE(path);
  if (size) XG_REQUIRE(bytes);
  return xg_file_replace(path, bytes, size);
}

xg_status xg_source_open(const char *path, uint64_t flags, xg_source **out_source) {
  XG_REQUIRE(out_source);
  *out_source = NULL;
  XG_REQUIRE(path);
  xg_file file;
  XG_TRY(xg_file_open(path, XG_TEXT_LIMIT, &file));
  xg_source *source = *out_source = xg_allocate_handle(sizeof *source);
  source->name = xg_arena_printf(&source->arena, "%s", strcmp(path, "-") ? path : "<stdin>");
  source->file = file;
  source->flags = flags & XG_READING_FLAGS;
  return XG_OK;
}

void xg_source_close(xg_source *source) {
  if (!source) return;
  xg_file_close(&source->file);
  xg_arena_release(&source->arena);
  free(source);
}

bool xg_source_is_saved(const xg_source *source) {
  return source && xg_saved_recognize(source->file.data, source->file.size);
}

static xg_status parse_source(xg_arena *arena, const xg_source *source, xg_module **out_module) {
  xg_saved saved = {.source = source->file.data, .source_size = source->file.size};
  if (xg_source_is_saved(source))
    XG_TRY(xg_status_annotate(
        xg_saved_decode_source(arena, source->file.data, source->file.size, &saved), "%s",
        source->name));
  xg_compile_options options = {.flags = source->flags | (uint64_t)xg_saved_number(&saved, "flags"),
                                .file_name = source->name,
                                .replica_count = xg_saved_number(&saved, "replicas"),
                                .partition_count = xg_saved_number(&saved, "partitions")};
  xg_module *module;
  XG_TRY(xg_read_source(arena, saved.source, saved.source_size, &options, &module));
  XG_TRY(xg_status_annotate(xg_join_devices(module, &module), "%s", source->name));
  XG_TRY(xg_expand_opaque_operations(module, NULL));
  *out_module = module;
  return XG_OK;
}

xg_status xg_source_module(xg_source *source, const xg_module **out_module) {
  XG_REQUIRE(source);
  if (!source->module) XG_TRY(parse_source(&source->arena, source, &source->module));
  *out_module = source->module;
  return XG_OK;
}

static xg_status options_for(const xg_source *source, const xg_compile_options *given,
                             xg_compile_options *out_options) {
  XG_REQUIRE(source);
  XG_TRY(xg_read_versioned(given, out_options, sizeof *out_options));
  out_options->struct_size = sizeof *out_options;
  out_options->flags |= source->flags;
  if (!out_options->file_name) out_options->file_name = source->name;
  return XG_OK;
}

xg_status xg_source_compile(xg_source *source, const xg_compile_options *options,
                            xg_executable **out_executable) {
  if (!options && xg_source_is_saved(source))
    return xg_status_annotate(
        xg_executable_deserialize(source->file.data, source->file.size, out_executable), "%s",
        source->name);
  xg_compile_options named;
  XG_TRY(options_for(source, options, &named));
  return xg_compile(source->file.data, source->file.size, &named, out_executable);
}

typedef struct {
  xg_module *module;
  xg_compilation compilation;
  xg_target target;
} compiled;

static void print_hlo(xg_text *text, const compiled *result) {
  xg_module_print(text, result->module);
}

static void print_dot(xg_text *text, const compiled *result) {
  xg_module_print_graphviz(text, result->module);
}

static void print_graph(xg_text *text, const compiled *result) {
  xg_print_graph(text, result->module, &result->target);
}

static void print_llvm(xg_text *text, const compiled *result) {
  if (result->compilation.llvm) xg_text_append(text, result->compilation.llvm);
}

static void print_ptx(xg_text *text, const compiled *result) {
  const xg_plan *plan = result->compilation.plan;
  for (int i = 0; i < plan->module_count; i++) xg_text_append(text, plan->modules[i].ptx);
}

static void print_plan(xg_text *text, const compiled *result) {
  xg_plan_print(text, result->compilation.plan);
}

typedef struct {
  const char *name;
  xg_stage stage;
  void (*print)(xg_text *text, const compiled *result);
} emitter;

static const emitter emitters[] = {
    {"hlo", XG_STAGE_PLAN, print_hlo},   {"dot", XG_STAGE_PLAN, print_dot},
    {"llvm", XG_STAGE_LLVM, print_llvm}, {"ptx", XG_STAGE_JOINED_PTX, print_ptx},
    {"plan", XG_STAGE_PLAN, print_plan}, {"graph", XG_STAGE_PLAN, print_graph},
};

static xg_status emit(xg_executable *holder, const xg_source *source,
                      const xg_compile_options *options, const emitter *chosen, xg_text *text) {
  double start = xg_monotonic_seconds();
  xg_compile_options named;
  xg_compile_job job;
  compiled result;
  XG_TRY(options_for(source, options, &named));
  XG_TRY(xg_compile_job_create(&holder->arena, source->file.data, source->file.size, &named, &job));
  XG_TRY(xg_tune_job(&holder->arena, &job, NULL));
  job.compiler.stage = chosen->stage;
  result.target = job.compiler.target;
  XG_TRY(xg_compile_job_run(&holder->arena, &job, &result.module, &result.compilation));
  holder->contents.plan = result.compilation.plan;
  holder->lacks_code = true;
  holder->compile_seconds = xg_monotonic_seconds() - start;
  chosen->print(text, &result);
  return XG_OK;
}

xg_status xg_source_emit(xg_source *source, const xg_compile_options *options, const char *stage,
                         char **out_text, xg_executable **out_executable) {
  XG_REQUIRE(stage);
  XG_REQUIRE(out_text);
  int index = 0;
  while (index < XG_LENGTH(emitters) && strcmp(emitters[index].name, stage) != 0) index++;
  if (index == XG_LENGTH(emitters))
    return xg_invalid("there is no stage '%s'; choose hlo, llvm, ptx, plan, dot or graph", stage);
  xg_executable *holder = xg_executable_allocate();
  xg_text text = {0};
  xg_status status = emit(holder, source, options, &emitters[index], &text);
  *out_text = status ? NULL : xg_hand_over_text(&text);
  if (out_executable) *out_executable = status ? NULL : holder;
  if (status || !out_executable) xg_executable_destroy(holder);
  return status;
}

xg_status xg_executable_emit(const xg_executable *executable, const xg_compile_options *options,
                             const char *stage, char **out_text) {
  XG_REQUIRE(executable);
  if (executable->lacks_code) return xg_invalid("the executable was made only to be described");
  xg_text saved = {0};
  xg_saved_encode(&executable->contents, &saved);
  xg_source source = {.name = "module", .file = {.data = saved.data, .size = saved.length}};
  xg_status status = xg_source_emit(&source, options, stage, out_text, NULL);
  xg_text_release(&saved);
  return status;
}

const char *xg_executable_graph(const xg_executable *executable) {
  return executable ? executable->graph : NULL;
}
