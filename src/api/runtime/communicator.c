// Communicators, and runs on all of their devices.
#include <inttypes.h>

#include "api/runtime/handles.h"

// Long enough for a peer that is still compiling or loading its weights. PyTorch allows as much.
enum { DEFAULT_TIMEOUT_SECONDS = 600 };

static_assert(sizeof(xg_communicator_id) == XG_CLIQUE_ID_BYTES, "an id is the clique's");

xg_status xg_communicator_create_id(xg_device *device, xg_communicator_id *out_id) {
  XG_REQUIRE(device);
  XG_REQUIRE(out_id);
  return xg_clique_create_id(device->executor, out_id->bytes);
}

static xg_status choose_timeout(double given, double *out_seconds) {
  const char *text = getenv("XLA_GPU_COLLECTIVE_TIMEOUT");
  *out_seconds = given != 0 ? given : DEFAULT_TIMEOUT_SECONDS;
  if (given != 0 || !text || !*text)
    return *out_seconds > 0 ? XG_OK : xg_invalid("timeout_seconds is %g", given);
  char *end = NULL;
  *out_seconds = strtod(text, &end);
  if (!*end && *out_seconds > 0) return XG_OK;
  return xg_invalid("XLA_GPU_COLLECTIVE_TIMEOUT is '%s', and must be a positive number of seconds",
                    text);
}

// NCCL may hang if it is given one device for two ranks.
static xg_status check_members(const xg_clique_options *clique) {
  for (int i = 0; i < clique->member_count; i++) {
    const xg_hardware *hardware = xg_executor_hardware(clique->executors[i]);
    if (!xg_within_ranks(clique->ranks[i], clique->rank_count))
      return xg_invalid("there is no rank %d among %d", clique->ranks[i], clique->rank_count);
    for (int j = 0; j < i; j++) {
      const xg_hardware *other = xg_executor_hardware(clique->executors[j]);
      if (hardware->platform != other->platform)
        return xg_invalid("a communicator cannot join a GPU and the simulator");
      if (hardware->ordinal == other->ordinal)
        return xg_invalid("device %d is given twice", other->ordinal);
      if (clique->ranks[i] == clique->ranks[j])
        return xg_invalid("rank %d is given twice", clique->ranks[i]);
    }
  }
  return XG_OK;
}

static xg_status create_clique(xg_arena *scratch, xg_device *const *devices, int count,
                               const xg_communicator_options *options, xg_clique **out_clique) {
  int64_t rank_count = options->rank_count ? options->rank_count : count;
  if (count < 1 || rank_count < count || rank_count > XG_MAX_DEVICES)
    return xg_invalid("a communicator of %" PRId64 " ranks cannot have %d devices here", rank_count,
                      count);
  if (rank_count > count && !options->id)
    return xg_invalid("%" PRId64 " ranks are in other processes, so the options need an id",
                      rank_count - count);
  xg_executor **executors = XG_NEW_ARRAY(scratch, xg_executor *, count);
  int *ranks = XG_NEW_ARRAY(scratch, int, count);
  for (int i = 0; i < count; i++) {
    XG_REQUIRE(devices[i]);
    executors[i] = devices[i]->executor;
    ranks[i] = options->ranks ? options->ranks[i] : i;
  }
  xg_communicator_id id = options->id ? *options->id : (xg_communicator_id){0};
  xg_clique_options clique = {executors, ranks, count, (int)rank_count, id.bytes, 0};
  XG_TRY(choose_timeout(options->timeout_seconds, &clique.timeout_seconds));
  XG_TRY(check_members(&clique));
  if (!options->id) XG_TRY(xg_communicator_create_id(devices[0], &id));
  return xg_clique_create(&clique, out_clique);
}

xg_status xg_communicator_create(xg_device *const *devices, int device_count,
                                 const xg_communicator_options *options,
                                 xg_communicator **out_communicator) {
  XG_REQUIRE(out_communicator);
  *out_communicator = NULL;
  XG_REQUIRE(devices);
  xg_communicator_options settings;
  XG_TRY(xg_read_versioned(options, &settings, sizeof settings));
  xg_arena scratch = {0};
  xg_clique *clique = NULL;
  xg_status status = create_clique(&scratch, devices, device_count, &settings, &clique);
  xg_arena_release(&scratch);
  XG_TRY(status);
  xg_communicator *made =
      xg_allocate_handle(sizeof *made + sizeof(xg_device *) * (size_t)device_count);
  atomic_init(&made->references, 1);
  made->clique = clique;
  pthread_mutex_init(&made->lock, NULL);
  made->device_count = device_count;
  for (int i = 0; i < device_count; i++) made->devices[i] = xg_device_retain(devices[i]);
  *out_communicator = made;
  return XG_OK;
}

void xg_communicator_destroy(xg_communicator *communicator) {
  if (!communicator || atomic_fetch_sub(&communicator->references, 1) > 1) return;
  xg_clique_destroy(communicator->clique);
  for (int i = 0; i < communicator->device_count; i++) xg_device_close(communicator->devices[i]);
  pthread_mutex_destroy(&communicator->lock);
  free(communicator);
}

typedef struct {
  xg_prepared_execution *parts;  // One for each device.
  xg_run_issuer *issue;
  void *state;
} joint_execution;

static xg_execution part_of(const xg_execution *whole, int device) {
  xg_execution part = *whole;
  part.device = whole->communicator->devices[device];
  part.member = xg_clique_member_at(whole->communicator->clique, device);
  if (part.arguments && part.argument_count > 0)
    part.arguments += (ptrdiff_t)device * part.argument_count;
  if (part.results && part.result_count > 0) part.results += (ptrdiff_t)device * part.result_count;
  part.options.stream = whole->options.streams ? whole->options.streams[device] : NULL;
  part.options.streams = NULL;
  return part;
}

static xg_status prepare_part(xg_arena *scratch, xg_prepared_execution *part) {
  XG_TRY(xg_prepare_execution(scratch, part));
  XG_TRY(xg_executor_check_cancelled(part->run.device->executor));
  if (!xg_program_needs_connecting(part->program)) return XG_OK;
  return xg_program_reserve(part->program, part->request.stream);
}

// The other devices would wait for one that failed.
static xg_status abort_on_failure(const xg_prepared_execution *part, xg_status status) {
  if (status && xg_program_communicates(part->program))
    xg_clique_abort(part->run.communicator->clique, status);
  return status;
}

static xg_status connect_part(int index, void *state) {
  const xg_prepared_execution *part = &((const joint_execution *)state)->parts[index];
  return abort_on_failure(part, xg_program_connect(part->program, &part->request));
}

static xg_status issue_part(int index, void *state) {
  const joint_execution *joint = state;
  const xg_prepared_execution *part = &joint->parts[index];
  return abort_on_failure(part, index == 0
                                    ? xg_issue_execution(part, joint->issue, joint->state)
                                    : xg_issue_execution(part, xg_issue_run, &(xg_run_options){0}));
}

// Whatever can be refused is refused for every device before any of them starts.
static xg_status execute_parts(xg_arena *scratch, const xg_execution *whole,
                               joint_execution *joint) {
  xg_clique *clique = whole->communicator->clique;
  XG_TRY(xg_clique_check(clique));
  for (int i = 0; i < whole->communicator->device_count; i++) {
    joint->parts[i].run = part_of(whole, i);
    XG_TRY(xg_status_annotate(prepare_part(scratch, &joint->parts[i]), "device %d", i));
  }
  if (xg_program_needs_connecting(joint->parts->program))
    XG_TRY(xg_clique_run_on_each(clique, connect_part, joint));
  return xg_clique_run_on_each(clique, issue_part, joint);
}

xg_status xg_execute_on_all_with(const xg_execution *execution, xg_run_issuer *issue, void *state) {
  xg_communicator *communicator = execution->communicator;
  XG_REQUIRE(communicator);
  if (execution->options.stream) return xg_invalid("`stream` is for one device: set `streams`");
  xg_arena scratch = {0};
  joint_execution joint = {
      XG_NEW_ARRAY(&scratch, xg_prepared_execution, communicator->device_count), issue, state};
  pthread_mutex_lock(&communicator->lock);
  xg_status status = execute_parts(&scratch, execution, &joint);
  pthread_mutex_unlock(&communicator->lock);
  for (int i = 0; status && i < communicator->device_count; i++)
    xg_abandon_execution(&joint.parts[i]);
  xg_arena_release(&scratch);
  return status;
}

xg_status xg_execute_on_all(xg_executable *executable, xg_communicator *communicator,
                            xg_buffer *const *arguments, int argument_count, xg_buffer **results,
                            int result_count, const xg_run_options *options) {
  xg_execution run = {executable,
                      NULL,
                      arguments,
                      results,
                      argument_count,
                      result_count,
                      .communicator = communicator};
  XG_TRY(xg_read_run_options(options, &run.options));
  return xg_execute_on_all_with(&run, xg_issue_run, &run.options);
}
