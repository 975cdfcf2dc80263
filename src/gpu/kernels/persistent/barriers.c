// Barriers among blocks. A cluster has one in hardware.
//
// Otherwise one thread of each block adds to a counter, and waits for its top bit to change. The
// first block adds what makes all the additions come to 2^31, so nothing is ever reset. This is the
// protocol that was measured on an H200, but the bit that it waits on is known beforehand, which
// spares the addition its answer.
#include "gpu/kernels/persistent/runner.h"

static void emit_statement(xg_kernel *kernel, const char *text, int count,
                           const xg_value *operands) {
  xg_emit_assembly(kernel, (xg_assembly){text, 0, NULL, count, operands, true}, NULL);
}

static xg_value group_of(xg_runner *runner) {
  return xg_divide_integer(runner->kernel, runner->emitter.block, runner->schedule->group_blocks);
}

static xg_value is_first_in_group(xg_runner *runner) {
  xg_value member =
      xg_remainder_integer(runner->kernel, runner->emitter.block, runner->schedule->group_blocks);
  return xg_compare_integer(runner->kernel, XG_EQ, member, 0);
}

static xg_value is_first_thread(xg_runner *runner) {
  return xg_emit_is_zero(&runner->emitter, runner->emitter.thread);
}

static xg_value counter_address(xg_runner *runner) {
  return xg_address(
      runner->kernel, runner->emitter.counters,
      xg_multiply_integer(runner->kernel, group_of(runner), XG_BARRIER_BYTES / sizeof(uint32_t)));
}

static void count_arrival(xg_runner *runner) {
  xg_kernel *kernel = runner->kernel;
  XG_IF(kernel, is_first_thread(runner)) {
    int64_t rest = ((int64_t)1 << 31) - (runner->schedule->group_blocks - 1);
    xg_value operands[] = {counter_address(runner), {0}};
    operands[1] = xg_select(kernel, is_first_in_group(runner), xg_integer(kernel, XG_U32, rest),
                            xg_integer(kernel, XG_U32, 1));
    emit_statement(kernel, "red.release.gpu.global.add.u32 [$0], $1;", 2, operands);
  }
}

void xg_arrive_with_group(xg_runner *runner) {
  if (runner->schedule->uses_clusters) {
    emit_statement(runner->kernel, "barrier.cluster.arrive;", 0, NULL);
    return;
  }
  xg_barrier(runner->kernel);
  count_arrival(runner);
}

static xg_value top_bit_of(xg_kernel *kernel, xg_value address) {
  xg_value count;
  xg_emit_assembly(kernel,
                   (xg_assembly){"ld.acquire.gpu.global.u32 $0, [$1];", 1, (xg_type[]){XG_U32}, 1,
                                 &address, true},
                   &count);
  return xg_shift_right_integer(kernel, count, 31);
}

// Both kinds end as a barrier within the block, for what it has done since it arrived.
void xg_await_group(xg_runner *runner) {
  xg_kernel *kernel = runner->kernel;
  if (runner->schedule->uses_clusters) {
    emit_statement(kernel, "barrier.cluster.wait;", 0, NULL);
  } else {
    xg_value sense = xg_read(kernel, runner->sense);
    XG_IF(kernel, is_first_thread(runner)) {
      xg_value address = counter_address(runner);
      XG_WHILE(kernel, xg_compare(kernel, XG_EQ, top_bit_of(kernel, address), sense)) {
      }
    }
    xg_write(kernel, runner->sense, xg_xor_integer(kernel, sense, 1));
  }
  xg_barrier(kernel);
}

// The next launch must find the counter at zero. One more arrival, with no wait, brings it there.
void xg_leave_group(xg_runner *runner) {
  xg_kernel *kernel = runner->kernel;
  if (!xg_is_cooperative_loop(runner->schedule)) return;
  XG_IF(kernel, xg_compare_integer(kernel, XG_NE, xg_read(kernel, runner->sense), 0)) {
    count_arrival(runner);
  }
}

// The flag may change between two blocks' looks at it, and one that left alone would strand the
// rest.
xg_value xg_poll_with_group(xg_runner *runner, xg_pointer answers) {
  xg_kernel *kernel = runner->kernel;
  if (runner->schedule->barriers == 0)
    return xg_poll_host_flag(kernel, runner->emitter.cancellation);
  xg_value group = group_of(runner);
  XG_IF(kernel, is_first_in_group(runner)) {
    xg_value is_set = xg_poll_host_flag(kernel, runner->emitter.cancellation);
    XG_IF(kernel, is_first_thread(runner)) {
      xg_store(kernel, answers, group, is_set);
    }
  }
  xg_arrive_with_group(runner);
  xg_await_group(runner);
  return xg_load(kernel, answers, group);
}
