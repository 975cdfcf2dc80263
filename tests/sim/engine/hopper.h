// Pieces of PTX for the tests of asynchronous work, on top of the harness's registers. `ring` is
// dynamic shared memory, and `bars` holds mbarriers.
#ifndef XG_TESTS_SIM_ENGINE_HOPPER_H
#define XG_TESTS_SIM_ENGINE_HOPPER_H

#include "sim/engine/harness.h"

static const engine_case hopper = {
    .declarations = ".extern .shared .align 1024 .b8 ring[]; .shared .align 8 .b64 bars[4];",
    .dynamic_shared_bytes = 4 * BUFFER_WORDS,
    .is_architecture_specific = true};

#define PROXY_FENCE "fence.proxy.async.shared::cta;"
#define INIT(bar, count) "@%first mbarrier.init.shared.b64 [" bar "], " #count ";"
#define SET_UP(count) INIT("bars", count) PROXY_FENCE "bar.sync 0;"
#define ARRIVE(bar) "mbarrier.arrive.shared.b64 _, [" bar "];"
#define EXPECT(bytes) "@%first mbarrier.arrive.expect_tx.shared.b64 _, [bars], " #bytes ";"
#define AWAIT(bar, parity) AWAIT_PHASE(bar, #parity)
#define AWAIT_PHASE(bar, parity)                                        \
  "{again: mbarrier.try_wait.parity.shared.b64 %p9, [" bar "], " parity \
  ";"                                                                   \
  "@!%p9 bra again;}"
#define SIGNALS ".mbarrier::complete_tx::bytes"
#define LOAD_FROM(source, bytes)                                                          \
  "@%first cp.async.bulk.shared::cluster.global" SIGNALS " [ring], [" source "], " #bytes \
  ", [bars];"
#define LOAD(bytes) LOAD_FROM("%data", bytes)
#define COMMIT "cp.async.bulk.commit_group;"
#define DRAIN COMMIT "cp.async.bulk.wait_group 0;"
// Word %t of the ring.
#define OWN_WORD "mov.u32 %r19, ring; mad.lo.u32 %r19, %t, 4, %r19;"

#endif
