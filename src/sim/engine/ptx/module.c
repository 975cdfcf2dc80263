// Loads a module: its header, its top-level declarations, and then each of its kernels.
#include <string.h>

#include "sim/engine/ptx/loader.h"

typedef XG_VECTOR(xg_sim_token) place_vector;

// The first PTX version that names each architecture, without and with its suffix "a".
static const struct {
  int architecture, ptx, specific_ptx;
} targets[] = {
    {50, 40, 0},   {52, 41, 0},   {53, 42, 0},   {60, 50, 0},   {61, 50, 0},   {62, 50, 0},
    {70, 60, 0},   {72, 61, 0},   {75, 63, 0},   {80, 70, 0},   {86, 71, 0},   {87, 74, 0},
    {88, 90, 0},   {89, 78, 0},   {90, 78, 80},  {100, 86, 86}, {101, 86, 86}, {103, 88, 88},
    {110, 90, 90}, {120, 87, 87}, {121, 88, 88},
};

static void read_version(xg_sim_loader *loader, xg_sim_target device) {
  xg_sim_lexer *lexer = &loader->lexer;
  xg_sim_expect(lexer, ".version");
  xg_sim_token version = lexer->token;
  if (version.kind != XG_SIM_LITERAL || version.length != 3 || version.text[1] != '.')
    xg_sim_refuse(lexer, "'%.*s' is no PTX version", XG_SIM_SPELLING(version));
  loader->ptx = (version.text[0] - '0') * 10 + version.text[2] - '0';
  if (loader->ptx > device.newest_ptx)
    xg_sim_refuse_as(lexer, XG_SIM_FAULT_PTX_VERSION,
                     "PTX %.3s is newer than %d.%d, the last that this driver takes", version.text,
                     device.newest_ptx / 10, device.newest_ptx % 10);
  xg_sim_advance(lexer);
}

static bool runs_on(int architecture, char suffix, int device) {
  if (suffix == 'a') return device == architecture;
  return device >= architecture && (suffix != 'f' || device / 10 == architecture / 10);
}

static void read_target(xg_sim_loader *loader, xg_sim_target device) {
  xg_sim_lexer *lexer = &loader->lexer;
  xg_sim_expect(lexer, ".target");
  xg_sim_token name = lexer->token;
  char *end = NULL;
  long architecture = strncmp(name.text, "sm_", 3) == 0 ? strtol(name.text + 3, &end, 10) : 0;
  char suffix = '\0';
  if (end && (*end == 'a' || *end == 'f')) suffix = *end++;
  int least_ptx = 0;
  for (int index = 0; index < XG_LENGTH(targets); index++)
    if (targets[index].architecture == architecture && end == name.text + name.length)
      least_ptx = suffix ? targets[index].specific_ptx : targets[index].ptx;
  if (!least_ptx) xg_sim_refuse(lexer, "unknown target '%.*s'", XG_SIM_SPELLING(name));
  loader->architecture = (int)architecture;
  loader->is_architecture_specific = suffix;
  xg_sim_require_target(loader, name, 0, suffix == 'f' ? (int)xg_max(least_ptx, 88) : least_ptx);
  if (!runs_on(loader->architecture, suffix, device.architecture))
    xg_sim_refuse_as(lexer, XG_SIM_FAULT_WRONG_TARGET, "code for %.*s does not run on sm_%d",
                     XG_SIM_SPELLING(name), device.architecture);
  xg_sim_advance(lexer);
  while (xg_sim_accept(lexer, ",")) xg_sim_expect_name(lexer);
  xg_sim_expect(lexer, ".address_size");
  xg_sim_expect(lexer, "64");
}

// Passes a header. Returns whether a body follows, which it passes too.
static bool skip_definition(xg_sim_lexer *lexer) {
  while (lexer->token.kind != XG_SIM_END && !xg_sim_token_is(lexer->token, "{")) {
    if (xg_sim_accept(lexer, ";")) return false;
    if (xg_sim_token_is(xg_sim_advance(lexer), ".pragma")) {
      xg_sim_skip_statement(lexer);
      xg_sim_advance(lexer);
    }
  }
  xg_sim_skip_braces(lexer);
  return true;
}

static void record_function(xg_sim_loader *loader) {
  xg_sim_lexer *lexer = &loader->lexer;
  xg_sim_token place = lexer->token;
  if (xg_sim_accept(lexer, "("))
    while (lexer->token.kind != XG_SIM_END && !xg_sim_token_is(xg_sim_advance(lexer), ")"))
      continue;
  xg_sim_token name = xg_sim_expect_name(lexer);
  xg_sim_symbol *function = xg_sim_find_symbol(&loader->globals, name);
  bool has_body = skip_definition(lexer);
  if (!function || function->kind != XG_SIM_FUNCTION || (has_body && function->has_body)) {
    function = XG_NEW(&loader->arena, xg_sim_symbol);
    function->kind = XG_SIM_FUNCTION;
    xg_sim_bind(loader, name, function);
  }
  if (has_body) function->place = place;
  function->has_body |= has_body;
}

static void read_top_level_statement(xg_sim_loader *loader, place_vector *kernels) {
  xg_sim_lexer *lexer = &loader->lexer;
  bool is_external = xg_sim_accept(lexer, ".extern");
  if (!xg_sim_accept(lexer, ".visible") && !xg_sim_accept(lexer, ".weak"))
    xg_sim_accept(lexer, ".common");
  if (xg_sim_accept(lexer, ".entry")) {
    xg_sim_token place = lexer->token;
    if (skip_definition(lexer)) XG_PUSH(&loader->arena, kernels, place);
  } else if (xg_sim_accept(lexer, ".func")) {
    record_function(loader);
  } else if (xg_sim_token_is(lexer->token, ".file")) {
    xg_sim_skip_line(lexer);
  } else if (xg_sim_accept(lexer, ".section")) {
    skip_definition(lexer);
  } else if (xg_sim_accept(lexer, ".pragma")) {
    xg_sim_skip_statement(lexer);
    xg_sim_expect(lexer, ";");
  } else if (xg_sim_read_declaration(loader, is_external)) {
    xg_sim_expect(lexer, ";");
  } else {
    xg_sim_refuse(lexer, "expected a declaration, not '%.*s'", XG_SIM_SPELLING(lexer->token));
  }
}

static void read_parameters(xg_sim_loader *loader) {
  xg_sim_lexer *lexer = &loader->lexer;
  xg_sim_decoding *decoding = &loader->decoding;
  XG_VECTOR(xg_sim_parameter) parameters = {0};
  if (!xg_sim_accept(lexer, "(")) return;
  while (!xg_sim_accept(lexer, ")")) {
    if (parameters.count) xg_sim_expect(lexer, ",");
    xg_sim_expect(lexer, ".param");
    xg_sim_symbol *parameter = XG_NEW(&decoding->arena, xg_sim_symbol);
    *parameter = xg_sim_read_variable(loader, XG_SIM_PARAMETER);
    xg_sim_bind(loader, parameter->name, parameter);
    xg_sim_place_variable(loader, parameter);
    XG_PUSH(&loader->module->arena, &parameters,
            (xg_sim_parameter){(uint32_t)parameter->address - XG_SIM_PARAMETER_BASE,
                               (uint32_t)parameter->size});
  }
  xg_sim_kernel *kernel = decoding->kernel;
  kernel->parameters = parameters.items;
  kernel->parameter_count = parameters.count;
  kernel->parameter_bytes =
      decoding->program->variables[XG_SIM_PARAMETER].end - XG_SIM_PARAMETER_BASE;
  uint32_t limit = loader->ptx >= 81 ? 32764 : 4352;
  if (kernel->parameter_bytes > limit)
    xg_sim_refuse(lexer, "the parameters take %u bytes, and this PTX version allows %u",
                  kernel->parameter_bytes, limit);
}

static void read_extents(xg_sim_lexer *lexer, uint32_t out_extents[3]) {
  for (int axis = 0; axis < 3; axis++)
    out_extents[axis] = axis == 0 || xg_sim_accept(lexer, ",") ? xg_sim_expect_count(lexer) : 1;
}

static void read_attributes(xg_sim_lexer *lexer, xg_sim_kernel *kernel) {
  while (!xg_sim_token_is(lexer->token, "{")) {
    uint32_t extents[3];
    if (xg_sim_accept(lexer, ".reqntid")) {
      read_extents(lexer, kernel->required_block);
    } else if (xg_sim_accept(lexer, ".maxntid")) {
      read_extents(lexer, extents);
      kernel->max_threads = extents[0] * extents[1] * extents[2];
    } else if (xg_sim_accept(lexer, ".maxnreg")) {
      kernel->max_registers = xg_sim_expect_count(lexer);
    } else if (xg_sim_accept(lexer, ".reqnctapercluster")) {
      read_extents(lexer, kernel->required_cluster);
    } else if (xg_sim_accept(lexer, ".maxclusterrank")) {
      kernel->max_cluster_blocks = xg_sim_expect_count(lexer);
    } else if (xg_sim_accept(lexer, ".explicitcluster")) {
      kernel->needs_cluster = true;
    } else if (xg_sim_accept(lexer, ".minnctapersm")) {
      kernel->min_blocks = xg_sim_expect_count(lexer);
    } else if (xg_sim_accept(lexer, ".pragma")) {
      xg_sim_skip_statement(lexer);
      xg_sim_expect(lexer, ";");
    } else {
      xg_sim_refuse(lexer, "unknown kernel attribute '%.*s'", XG_SIM_SPELLING(lexer->token));
    }
  }
  if (kernel->max_threads && kernel->required_block[0])
    xg_sim_refuse(lexer, "a kernel cannot have both .reqntid and .maxntid");
  if (kernel->max_cluster_blocks && kernel->required_cluster[0])
    xg_sim_refuse(lexer, "a kernel cannot have both .reqnctapercluster and .maxclusterrank");
  if (kernel->architecture < 90 &&
      (kernel->needs_cluster || kernel->max_cluster_blocks || kernel->required_cluster[0]))
    xg_sim_refuse(lexer, "clusters need sm_90, but the target is sm_%d", kernel->architecture);
}

static xg_sim_program *decode_kernel(xg_sim_loader *loader, xg_sim_token place) {
  xg_sim_lexer *lexer = &loader->lexer;
  xg_sim_module *module = loader->module;
  xg_sim_decoding *decoding = &loader->decoding;
  xg_arena_release(&decoding->arena);
  xg_sim_kernel *kernel = XG_NEW(&module->arena, xg_sim_kernel);
  xg_sim_program *program = XG_NEW(&module->arena, xg_sim_program);
  *decoding =
      (xg_sim_decoding){.number = decoding->number + 1, .kernel = kernel, .program = program};
  *program = (xg_sim_program){
      .register_bytes = XG_SIM_SINK_ROWS * XG_SIM_ROW_BYTES,
      .variables[XG_SIM_SHARED] = {.begin = XG_SIM_SHARED_END, .end = XG_SIM_SHARED_END},
      .variables[XG_SIM_PARAMETER].end = XG_SIM_PARAMETER_BASE};
  lexer->token = place;
  xg_sim_token name = xg_sim_expect_name(lexer);
  loader->names = &loader->globals;
  xg_sim_symbol *symbol = XG_NEW(&loader->arena, xg_sim_symbol);
  symbol->kind = XG_SIM_FUNCTION;
  xg_sim_bind(loader, name, symbol);
  *xg_map_slot(&module->arena, &module->kernels, name.text, (size_t)name.length) = kernel;
  *kernel = (xg_sim_kernel){.name = xg_arena_printf(&module->arena, "%.*s", name.length, name.text),
                            .architecture = loader->architecture,
                            .program = program};
  loader->names = XG_NEW(&decoding->arena, xg_sim_names);
  loader->names->outer = &loader->globals;
  read_parameters(loader);
  read_attributes(lexer, kernel);
  xg_sim_decode_body(loader);
  lexer->token = place;
  uint32_t limit = (!loader->is_architecture_specific ? 48
                    : loader->architecture < 120      ? 227
                                                      : 99) *
                   1024;
  if (kernel->static_shared_bytes > limit)
    xg_sim_refuse(lexer,
                  "the kernel has %u bytes of static shared memory, and the target allows %u",
                  kernel->static_shared_bytes, limit);
  return program;
}

static const uint32_t *create_constant_rows(xg_sim_loader *loader) {
  size_t count = (size_t)loader->constants.count;
  uint8_t *bytes = xg_arena_allocate(&loader->module->arena, (2 * count + 1) * XG_SIM_ROW_BYTES);
  uint32_t *rows = (uint32_t *)(bytes + XG_SIM_ROW_BYTES - (uintptr_t)bytes % XG_SIM_ROW_BYTES);
  for (size_t row = 0; row < 2 * count; row++)
    for (size_t lane = 0; lane < XG_SIM_LANES; lane++)
      rows[row * XG_SIM_LANES + lane] =
          (uint32_t)(loader->constants.items[row / 2] >> row % 2 * 32);
  return rows;
}

static void read_module(xg_sim_loader *loader, const char *ptx, xg_sim_target device) {
  xg_sim_start_lexer(&loader->lexer, ptx);
  read_version(loader, device);
  read_target(loader, device);
  place_vector kernels = {0};
  while (loader->lexer.token.kind != XG_SIM_END) read_top_level_statement(loader, &kernels);
  xg_sim_program **programs = XG_NEW_ARRAY(&loader->arena, xg_sim_program *, kernels.count);
  for (int index = 0; index < kernels.count; index++)
    programs[index] = decode_kernel(loader, kernels.items[index]);
  const uint32_t *constants = create_constant_rows(loader);
  for (int index = 0; index < kernels.count; index++) programs[index]->constants = constants;
}

static bool read_until_error(xg_sim_loader *loader, const char *ptx, xg_sim_target device) {
  if (setjmp(loader->lexer.escape)) return false;
  read_module(loader, ptx, device);
  return true;
}

xg_sim_module *xg_sim_module_load(xg_sim_memory *memory, const char *ptx, xg_sim_target target,
                                  xg_sim_fault *out_fault) {
  xg_sim_module *module = calloc(1, sizeof *module);
  if (!module) {
    xg_sim_fail(out_fault, XG_SIM_FAULT_OUT_OF_MEMORY, "the host has no memory for a module");
    return NULL;
  }
  module->memory = memory;
  xg_sim_loader loader = {.lexer.fault = out_fault, .module = module, .names = &loader.globals};
  bool succeeded = read_until_error(&loader, ptx, target);
  xg_arena_release(&loader.decoding.arena);
  xg_arena_release(&loader.arena);
  if (succeeded) return module;
  xg_sim_module_unload(module);
  return NULL;
}

void xg_sim_module_unload(xg_sim_module *module) {
  if (!module) return;
  for (int index = 0; index < module->allocations.count; index++)
    xg_sim_free(module->memory, module->allocations.items[index], NULL);
  xg_arena_release(&module->arena);
  free(module);
}

const xg_sim_kernel *xg_sim_module_find_kernel(const xg_sim_module *module, const char *name) {
  return xg_map_find(&module->kernels, name, strlen(name));
}

bool xg_sim_module_find_variable(const xg_sim_module *module, const char *name,
                                 xg_sim_range *out_range) {
  const xg_sim_range *range = xg_map_find(&module->variables, name, strlen(name));
  if (range) *out_range = *range;
  return range != NULL;
}
