// Turns PTX into machine code with NVIDIA's ptxas.
#ifndef XG_CORE_ASSEMBLER_ASSEMBLER_H
#define XG_CORE_ASSEMBLER_ASSEMBLER_H

#include "core/base/arena.h"
#include "core/base/status.h"
#include "core/base/text.h"

// $XLA_GPU_PTXAS if it is set. Otherwise the first in $CUDA_HOME/bin, $PATH, the toolkit that this
// library was built with, and the running program's folder.
xg_status xg_find_assembler(xg_arena *arena, const char **out_path);

// One run of ptxas. It takes longer to start than LLVM takes for a small module, so it is started
// first and given its input later. The calling thread must have SIGPIPE blocked.
typedef struct {
  const char *program;
  int architecture;
  bool architecture_specific;     // As sm_90a is.
  int child, input, output, log;  // Private.
} xg_assembler;

void xg_start_assembler(xg_assembler *assembler);  // A failure shows when it is given work.
// One of these must follow.
xg_status xg_assemble(xg_assembler *assembler, const xg_text *ptx, xg_text *out_machine_code);
void xg_dismiss_assembler(xg_assembler *assembler);

// The whole run in one call, for an assembler that was not started. SIGPIPE need not be blocked.
xg_status xg_assemble_at_once(xg_assembler *assembler, const xg_text *ptx,
                              xg_text *out_machine_code);

#endif
