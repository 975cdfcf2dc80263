// ptxas runs without a shell, on a pipe and on files that exist only in memory, so nothing is left
// to clean up.
#include "core/assembler/assembler.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/location.h"

static const char *look_in(xg_arena *arena, const char *folder, size_t length, const char *suffix) {
  const char *path = xg_arena_printf(arena, "%.*s%s/ptxas", (int)length, folder, suffix);
  return length > 0 && access(path, X_OK) == 0 ? path : NULL;
}

static const char *look_in_toolkit(xg_arena *arena, const char *home) {
  return home ? look_in(arena, home, strlen(home), "/bin") : NULL;
}

static const char *look_along(xg_arena *arena, const char *folders) {
  while (folders && *folders) {
    size_t length = strcspn(folders, ":");
    const char *path = look_in(arena, folders, length, "");
    if (path) return path;
    folders += length + (folders[length] == ':');
  }
  return NULL;
}

xg_status xg_find_assembler(xg_arena *arena, const char **out_path) {
  const char *path = getenv("XLA_GPU_PTXAS");
  if (path && *path) {
    *out_path = path;
    if (access(path, X_OK) == 0) return XG_OK;
    return xg_unsupported("XLA_GPU_PTXAS names %s, which cannot be run", path);
  }
  path = xg_find_in_packages(arena, "nvidia/{cu13,cuda_nvcc}/bin/ptxas");
  if (!path) path = look_in_toolkit(arena, getenv("CUDA_HOME"));
  if (!path) path = look_along(arena, getenv("PATH"));
  if (!path) path = look_in_toolkit(arena, XG_CUDA_HOME);
  if (!path) path = xg_find_under(arena, xg_program_folder(arena), "ptxas");
  *out_path = path;
  if (path) return XG_OK;
  return xg_unsupported(
      "machine code needs NVIDIA's ptxas, which was not found; put it on PATH, or set CUDA_HOME or "
      "XLA_GPU_PTXAS");
}

// The child sees its input and output as these. Ours are moved above them, out of the way.
enum { CHILD_INPUT = 3, CHILD_OUTPUT = 4, FIRST_FREE_DESCRIPTOR = 5, NONE = -1 };

static xg_status system_failure(const char *action, int error) {
  char buffer[128];
  return xg_fail(error == ENOMEM ? XG_CAUSE_MEMORY : XG_CAUSE_INTERNAL, "cannot %s ptxas: %s",
                 action, strerror_r(error, buffer, sizeof buffer));
}

static void close_file(int *file) {
  if (*file != NONE) close(*file);
  *file = NONE;
}

// Consumes `file`, which may be the result of a failed call.
static xg_status adopt_file(int file, int *out_file) {
  *out_file = file < 0 ? NONE : fcntl(file, F_DUPFD_CLOEXEC, FIRST_FREE_DESCRIPTOR);
  xg_status status = *out_file < 0 ? system_failure("make a file for", errno) : XG_OK;
  close_file(&file);
  return status;
}

static xg_status create_file(int *out_file) {
  return adopt_file(memfd_create("xla-gpu", MFD_CLOEXEC), out_file);
}

static xg_status write_file(int file, const xg_text *text) {
  for (size_t done = 0; done < text->length;) {
    ssize_t written = write(file, text->data + done, text->length - done);
    if (written < 0 && errno != EINTR) return system_failure("write the input of", errno);
    if (written > 0) done += written;
  }
  return XG_OK;
}

static xg_status read_file(int file, xg_text *out_text) {
  char buffer[1 << 14];
  for (;;) {
    ssize_t size = pread(file, buffer, sizeof buffer, (off_t)out_text->length);
    if (size == 0) return XG_OK;
    if (size < 0 && errno != EINTR) return system_failure("read the output of", errno);
    if (size > 0) xg_text_append_bytes(out_text, buffer, size);
  }
}

// ptxas spends a quarter of a short run faulting in its heap, unless that comes in huge pages.
static char **child_environment(xg_arena *arena) {
  int count = 0;
  while (environ && environ[count]) count++;
  char **environment = XG_NEW_ARRAY(arena, char *, count + 2);
  for (int i = 0; i < count; i++) environment[i] = environ[i];
  if (!getenv("GLIBC_TUNABLES"))
    environment[count] = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=0x2000000";
  return environment;
}

static xg_status spawn(xg_assembler *assembler, int input) {
  XG_TRY(create_file(&assembler->output));
  XG_TRY(create_file(&assembler->log));
  xg_arena arena = {0};
  char *arguments[] = {(char *)assembler->program,
                       xg_arena_printf(&arena, "--gpu-name=sm_%d%s", assembler->architecture,
                                       assembler->architecture_specific ? "a" : ""),
                       xg_arena_printf(&arena, "--output-file=/proc/self/fd/%d", CHILD_OUTPUT),
                       xg_arena_printf(&arena, "/proc/self/fd/%d", CHILD_INPUT), NULL};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, assembler->log, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, assembler->log, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, input, CHILD_INPUT);
  posix_spawn_file_actions_adddup2(&actions, assembler->output, CHILD_OUTPUT);
  pid_t child = NONE;
  int error =
      posix_spawn(&child, assembler->program, &actions, NULL, arguments, child_environment(&arena));
  posix_spawn_file_actions_destroy(&actions);
  xg_arena_release(&arena);
  if (error != 0) return system_failure("start", error);
  assembler->child = child;
  return XG_OK;
}

// A host that ignores SIGCHLD leaves no status; the output then tells how it went.
static int await_exit(xg_assembler *assembler) {
  int outcome = 0;
  close_file(&assembler->input);
  while (assembler->child != NONE && waitpid(assembler->child, &outcome, 0) < 0 && errno == EINTR)
    continue;
  assembler->child = NONE;
  return outcome;
}

static xg_status explain_failure(const xg_assembler *assembler, int outcome, const char *log) {
  if (strstr(log, "Unsupported .version") || strstr(log, "not defined for option 'gpu-name'"))
    return xg_fail(XG_CAUSE_DEVICE, "%s is too old for sm_%d; XLA_GPU_PTXAS may name a newer one",
                   assembler->program, assembler->architecture);
  return xg_internal("%s %s: %.2000s", assembler->program,
                     WIFSIGNALED(outcome) ? "was killed" : "failed",
                     *log ? log : "it printed nothing");
}

static xg_status collect(xg_assembler *assembler, xg_text *out_machine_code) {
  int outcome = await_exit(assembler);
  XG_TRY(read_file(assembler->output, out_machine_code));
  if (outcome == 0 && out_machine_code->length > 0) return XG_OK;
  xg_text log = {0};
  xg_status status = read_file(assembler->log, &log);
  if (status == XG_OK) status = explain_failure(assembler, outcome, xg_text_string(&log));
  xg_text_release(&log);
  return status;
}

void xg_start_assembler(xg_assembler *assembler) {
  assembler->child = assembler->input = assembler->output = assembler->log = NONE;
  int ends[2], reader = NONE;
  if (pipe2(ends, O_CLOEXEC) != 0) return;
  assembler->input = ends[1];
  xg_status status = adopt_file(ends[0], &reader);
  xg_status_free(status ? status : spawn(assembler, reader));
  close_file(&reader);
}

void xg_dismiss_assembler(xg_assembler *assembler) {
  await_exit(assembler);
  close_file(&assembler->output);
  close_file(&assembler->log);
}

static xg_status assemble_from_pipe(xg_assembler *assembler, const xg_text *ptx,
                                    xg_text *out_machine_code) {
  if (assembler->child == NONE) return xg_internal("ptxas did not start");
  XG_TRY(write_file(assembler->input, ptx));
  return collect(assembler, out_machine_code);
}

static xg_status assemble_from_file(xg_assembler *assembler, const xg_text *ptx,
                                    xg_text *out_machine_code) {
  XG_TRY(create_file(&assembler->input));
  XG_TRY(write_file(assembler->input, ptx));
  XG_TRY(spawn(assembler, assembler->input));
  return collect(assembler, out_machine_code);
}

xg_status xg_assemble_at_once(xg_assembler *assembler, const xg_text *ptx,
                              xg_text *out_machine_code) {
  assembler->child = assembler->input = assembler->output = assembler->log = NONE;
  xg_status status = assemble_from_file(assembler, ptx, out_machine_code);
  xg_dismiss_assembler(assembler);
  return status;
}

// Nothing promises that ptxas can read a pipe, so only a failure on a file counts.
xg_status xg_assemble(xg_assembler *assembler, const xg_text *ptx, xg_text *out_machine_code) {
  xg_status status = assemble_from_pipe(assembler, ptx, out_machine_code);
  xg_dismiss_assembler(assembler);
  if (status == XG_OK) return XG_OK;
  xg_status_free(status);
  xg_text_release(out_machine_code);
  return xg_assemble_at_once(assembler, ptx, out_machine_code);
}
