// Checks our tables against NVIDIA's own libraries and headers, which needs no GPU.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/assembler/assembler.h"
#include "streams/collectives/nccl.h"
#include "streams/fixture.h"
#include "streams/libraries/blas.h"
#include "support/scratch.h"

static bool is_installed(const void *library, const char *name) {
  if (!library)
    (void)fprintf(stderr, "SKIPPED: %s is not installed, so its symbols go unchecked\n", name);
  return library != NULL;
}

START_TEST(driver_exports_what_we_bind) {
  void *library = dlopen(XG_CUDA_HOME "/lib64/stubs/libcuda.so", RTLD_NOW);
  if (!library) library = dlopen("libcuda.so.1", RTLD_NOW);
  if (!is_installed(library, "libcuda")) return;
  xg_driver table;
  XG_ASSERT_OK(xg_bind_symbols(library, xg_driver_bindings, &table));
  ck_assert_ptr_nonnull(dlsym(library, "cuGetProcAddress_v2"));
}
END_TEST

// Without a device cuBLASLt still checks every attribute's name and size, so a product gets as far
// as the first call that needs a handle.
START_TEST(blas_exports_what_we_bind_and_takes_our_attributes) {
  void *library = xg_open_toolkit_library("libcublas.so.13");
  if (!library) library = xg_open_toolkit_library("libcublas.so.12");
  if (!is_installed(library, "cuBLAS")) return;
  xg_blas_library table;
  XG_ASSERT_OK(xg_bind_symbols(library, xg_cublas.bindings, &table));
  xg_plan_matrix matrix = {XG_BF16, false, 2, 4};
  xg_step step = STEP(XG_STEP_GEMM, temporary(0), temporary(1), {0}, temporary(2), temporary(3));
  step.gemm = (xg_plan_gemm){2, 2, 2, 2, matrix, matrix, matrix, 1, 0, XG_ACTIVATION_GELU, false};
  xg_blas_state state = {.choices = XG_NEW(&test_arena, xg_blas_choice)};
  xg_run run = {
      .scope.driver = &(xg_driver){0},
      .program = &(xg_program){.plan = make_plan(SEQUENCE(step)), .libraries[XG_CUBLAS] = &table},
      .resources = &(xg_run_resources){.temporaries = 1 << 20, .library_states[XG_CUBLAS] = &state},
  };
  XG_ASSERT_FAILS(xg_gemm_call.issue(&run, &(xg_placed_step){.step = &step}),
                  "cublasLtMatmulAlgoGetHeuristic failed: CUBLAS_STATUS_NOT_INITIALIZED");
}
END_TEST

START_TEST(fft_exports_what_we_bind) {
  void *library = xg_open_toolkit_library("libcufft.so.12");
  if (!library) library = xg_open_toolkit_library("libcufft.so.11");
  if (!is_installed(library, "cuFFT")) return;
  void **table = XG_NEW_ARRAY(&test_arena, void *, xg_cufft.bindings.count);
  XG_ASSERT_OK(xg_bind_symbols(library, xg_cufft.bindings, (void *)table));
  XG_ASSERT_FAILS(xg_bind_symbols(library, xg_driver_bindings, &(xg_driver){0}), "lacks cuInit");
}
END_TEST

// The build needs NCCL's header, and tools/setup fetches the library with it, so this never skips.
START_TEST(nccl_exports_what_we_bind) {
  void *library = xg_open_toolkit_library(xg_nccl_library.soname_for_12);
  if (!library) library = dlopen(".deps/nccl/nvidia/nccl/lib/libnccl.so.2", RTLD_NOW);
  ck_assert_msg(library, "NCCL is not installed: %s", dlerror());
  xg_nccl table;
  XG_ASSERT_OK(xg_bind_symbols(library, xg_nccl_library.bindings, &table));
  XG_ASSERT_FAILS(xg_nccl_check(&table, ncclInvalidUsage), "NCCL failed: invalid usage");
}
END_TEST

// The driver answers with the newest signature up to the version asked for. If the header has a
// newer one than our row's within that range, we would call it with the wrong arguments.
START_TEST(signatures_are_those_of_the_bound_version) {
#define AS_ROW(name, version) {#name, version},
  static const struct {
    const char *name;
    long version;
  } rows[] = {XG_DRIVER_FUNCTIONS(AS_ROW)};
  FILE *header = fopen(XG_CUDA_HOME "/include/cudaTypedefs.h", "r");
  if (!is_installed(header, "cudaTypedefs.h")) return;
  long newest[XG_LENGTH(rows)] = {0};
  for (char line[1024]; fgets(line, sizeof line, header);) {
    const char *name = strstr(line, "*PFN_"), *suffix = name ? strstr(name, "_v") : NULL;
    if (!suffix) continue;
    name = xg_arena_printf(&test_arena, "%.*s", (int)(suffix - name - 5), name + 5);
    char *end = NULL;
    long version = strtol(suffix + 2, &end, 10);
    for (int i = 0; i < XG_LENGTH(rows); i++)
      if (*end == ')' && version <= XG_DRIVER_VERSION && strcmp(name, rows[i].name) == 0)
        newest[i] = xg_max(newest[i], version);
  }
  ck_assert_int_eq(fclose(header), 0);
  for (int i = 0; i < XG_LENGTH(rows); i++)
    ck_assert_msg(newest[i] == rows[i].version, "%s is bound at %ld", rows[i].name, newest[i]);
}
END_TEST

static CUresult assemble_instead(CUmodule *out_module, const void *ptx, unsigned count,
                                 CUjit_option *options, void **values) {
  (void)out_module, (void)count, (void)options, (void)values;
  xg_assembler assembler = {.architecture = 75};
  xg_text text = {0}, machine_code = {0};
  xg_text_append(&text, ptx);
  XG_ASSERT_OK(xg_find_assembler(&test_arena, &assembler.program));
  xg_start_assembler(&assembler);
  XG_ASSERT_OK(xg_assemble(&assembler, &text, &machine_code));
  xg_text_release(&text);
  xg_text_release(&machine_code);
  return CUDA_ERROR_NOT_SUPPORTED;
}

START_TEST(ptxas_accepts_the_runtimes_own_kernels) {
  const char *path = NULL;
  xg_status_free(xg_find_assembler(&test_arena, &path));
  if (!is_installed(path, "ptxas")) return;
  const xg_driver *simulated = NULL;
  XG_ASSERT_OK(xg_driver_load(XG_PLATFORM_SIMULATOR, &simulated));
  xg_driver driver = *simulated;
  driver.cuModuleLoadDataEx = assemble_instead;
  xg_scope scope = {.driver = &driver};
  xg_program program = {.lock = PTHREAD_MUTEX_INITIALIZER};
  XG_ASSERT_FAILS(xg_load_control_helpers(&scope, &program), "NOT_SUPPORTED");
  XG_ASSERT_FAILS(xg_load_address_helper(&scope, &program), "NOT_SUPPORTED");
  XG_ASSERT_FAILS(xg_load_epilogue_helpers(&scope, &program), "NOT_SUPPORTED");
}
END_TEST

static const struct {
  const char *variable, *suffix, *packages;
} python_installations[] = {
    {"VIRTUAL_ENV", "", "lib/python3.12/site-packages/nvidia/cu13/lib"},
    {"CONDA_PREFIX", "", "lib/python3.10/site-packages/nvidia/cublas/lib"},
    {"HOME", "", ".local/lib/python3.11/site-packages/nvidia/cublas/lib"},
    {"PATH", "/bin", "lib/python3.11/dist-packages/nvidia/cu13/lib"},
};

static void make_folders_above(const char *path) {
  for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
    mkdir(xg_arena_printf(&test_arena, "%.*s", (int)(slash - path), path), S_IRWXU);
}

// The simulator stands in for cuBLAS, under a name that no real installation has.
START_TEST(libraries_are_found_in_python_packages) {
  const char *name = "libcublas.so.0", *prefix = scratch_path("python");
  const char *path =
      xg_arena_printf(&test_arena, "%s/%s/%s", prefix, python_installations[_i].packages, name);
  make_folders_above(path);
  make_folders_above(scratch_path("python/bin/python"));
  ck_assert_int_eq(symlink(build_product("libxlagpu-sim.so"), path), 0);
  ck_assert_ptr_null(xg_open_toolkit_library(name));
  setenv(python_installations[_i].variable,
         xg_arena_printf(&test_arena, "%s%s", prefix, python_installations[_i].suffix), true);
  void *library = xg_open_toolkit_library(name);
  ck_assert_ptr_nonnull(library);
  XG_ASSERT_OK(xg_bind_symbols(library, xg_cublas.bindings, &(xg_blas_library){0}));
}
END_TEST

XG_TEST_SUITE(symbols, cases) {
  tcase_add_test(cases, ptxas_accepts_the_runtimes_own_kernels);
  tcase_add_loop_test(cases, libraries_are_found_in_python_packages, 0,
                      XG_LENGTH(python_installations));
  tcase_add_test(cases, driver_exports_what_we_bind);
  tcase_add_test(cases, blas_exports_what_we_bind_and_takes_our_attributes);
  tcase_add_test(cases, fft_exports_what_we_bind);
  tcase_add_test(cases, nccl_exports_what_we_bind);
  tcase_add_test(cases, signatures_are_those_of_the_bound_version);
}
