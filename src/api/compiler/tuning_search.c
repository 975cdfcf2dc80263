// Choices are settled one at a time. For each candidate the whole module is compiled again, so that
// it is judged with all that it changes: fusions, copies and overlap between streams.
//
// A challenger must first give the results of the cost model's own picks, on random arguments. It
// then races the best so far in alternating runs, which a drifting clock treats alike, and takes
// its place only by winning nearly all of them. So noise leaves the cost model's pick standing.
// The simulator's clock has no noise, so there one race decides.
#include "api/compiler/tuning_search.h"

#include "core/evaluator/checking/checking.h"

enum { RACES = 11, MOST_LOST_RACES = 1 };
// Two correct results may err in opposite directions, and errors grow along a module.
static const double tolerance_margin = 5;
// A smaller predicted gain is lost in the clock's error.
static const double least_predicted_gain = 1.02;

typedef XG_VECTOR(xg_buffer *) buffer_vector;

typedef struct {
  xg_arena arena;
  xg_compile_job job;
  xg_device *device;
  xg_stand_in_clock *clock;
  xg_event start, end;
  buffer_vector arguments, results;
  xg_literal_vector expected, actual;
  const double *tolerances;  // By result.
  xg_executable *best, *challenger;
} search;

static xg_status compile_candidate(const search *self, xg_executable **out_executable) {
  xg_arena scratch = {0};
  xg_status status = xg_compile_afresh(&scratch, &self->job, false, out_executable);
  xg_arena_release(&scratch);
  return status;
}

static xg_status add_buffer(search *self, buffer_vector *buffers, const xg_shape *shape,
                            const void *data) {
  xg_buffer *buffer = NULL;
  XG_TRY(xg_buffer_create(self->device, xg_public_type(shape), data, NULL, &buffer));
  XG_PUSH(&self->arena, buffers, buffer);
  return XG_OK;
}

static xg_status add_literal(search *self, xg_literal_vector *literals, const xg_shape *shape) {
  xg_literal literal;
  XG_TRY(xg_literal_allocate(&self->arena, shape, &literal));
  XG_PUSH(&self->arena, literals, literal);
  return XG_OK;
}

static xg_status make_arguments(search *self, xg_arena *scratch) {
  const xg_compile_job *job = &self->job;
  xg_module *module = NULL;
  XG_TRY(xg_read_source(scratch, job->text, job->size, &job->options, &module));
  if (xg_count_devices(module) > 1)
    return xg_unsupported("autotuning runs a module on one device, and this one is for several");
  XG_TRY(xg_expand_opaque_operations(module, NULL));
  self->tolerances =
      xg_result_tolerances(&self->arena, module, !job->compiler.target.highest_precision);
  xg_literal_vector values = {0};
  int64_t budget =
      xg_executor_is_sampled(self->device->executor) ? XG_SAMPLED_ARGUMENT_BYTES : INT64_MAX;
  XG_TRY(xg_random_arguments_within(scratch, module->entry, 0, budget, &values));
  for (int i = 0; i < values.count; i++)
    XG_TRY(add_buffer(self, &self->arguments, values.items[i].shape, values.items[i].data));
  return XG_OK;
}

// Nothing is donated, so every run sees the same arguments.
static xg_status make_buffers(search *self) {
  xg_arena scratch = {0};
  xg_status status = make_arguments(self, &scratch);
  xg_arena_release(&scratch);
  XG_TRY(status);
  const xg_plan *plan = self->best->contents.plan;
  for (int i = 0; i < plan->result_count; i++) {
    XG_TRY(add_buffer(self, &self->results, plan->results[i].shape, NULL));
    if (xg_executor_is_sampled(self->device->executor)) continue;  // Results then mean nothing.
    XG_TRY(add_literal(self, &self->expected, &self->results.items[i]->shape));
    XG_TRY(add_literal(self, &self->actual, &self->results.items[i]->shape));
  }
  XG_TRY(xg_event_create(self->device, &self->start));
  return xg_event_create(self->device, &self->end);
}

static xg_status queue_run(const search *self, xg_executable *executable) {
  return xg_execute(executable, self->device, self->arguments.items, self->arguments.count,
                    self->results.items, self->results.count, NULL);
}

static xg_status run_for_results(const search *self, xg_executable *executable,
                                 xg_literal_vector into) {
  XG_TRY(queue_run(self, executable));
  for (int i = 0; i < into.count; i++) {
    const xg_buffer *result = self->results.items[i];
    XG_TRY(xg_buffer_read(result, into.items[i].data, (size_t)result->bytes, NULL));
  }
  return XG_OK;
}

static bool results_agree(const search *self) {
  xg_text difference = {0};
  bool agree = true;
  for (int i = 0; i < self->actual.count && agree; i++)
    agree = xg_literals_agree(&self->actual.items[i], &self->expected.items[i],
                              (xg_tolerance){.least = tolerance_margin * self->tolerances[i]},
                              &difference);
  xg_text_release(&difference);
  return agree;
}

// A run ahead of the timed one keeps the device busy while the host queues that.
static xg_status time_run(const search *self, xg_executable *executable, double *out_seconds) {
  XG_TRY(queue_run(self, executable));
  XG_TRY(xg_event_record(self->device, self->start, NULL));
  XG_TRY(queue_run(self, executable));
  XG_TRY(xg_event_record(self->device, self->end, NULL));
  XG_TRY(xg_event_synchronize(self->device, self->end));
  XG_TRY(xg_event_elapsed(self->device, self->start, self->end, out_seconds));
  if (self->clock) *out_seconds = self->clock(executable);
  return XG_OK;
}

static xg_status race(const search *self, bool *out_challenger_wins) {
  int lost = 0;
  for (int i = 0; i < RACES && lost <= MOST_LOST_RACES; i++) {
    double best = 0, challenger = 0;
    XG_TRY(time_run(self, self->best, &best));
    XG_TRY(time_run(self, self->challenger, &challenger));
    lost += challenger >= best;
  }
  *out_challenger_wins = lost <= MOST_LOST_RACES;
  return XG_OK;
}

static xg_status race_once(const search *self, bool *out_challenger_wins) {
  double best = 0, challenger = 0;
  XG_TRY(time_run(self, self->best, &best));
  XG_TRY(time_run(self, self->challenger, &challenger));
  *out_challenger_wins = challenger * least_predicted_gain < best;
  return XG_OK;
}

static xg_status judge_challenger(search *self, bool *out_wins) {
  XG_TRY(compile_candidate(self, &self->challenger));
  XG_TRY(run_for_results(self, self->challenger, self->actual));
  if (!results_agree(self)) return XG_OK;
  bool is_predicted = *xg_executor_hardware(self->device->executor)->modelled_name;
  return is_predicted ? race_once(self, out_wins) : race(self, out_wins);
}

// One that passes a limit, or for which memory is short, just loses.
static xg_status try_current_choices(search *self, bool *out_wins) {
  xg_status status = judge_challenger(self, out_wins);
  xg_executable_destroy(*out_wins ? self->best : self->challenger);
  if (*out_wins) self->best = self->challenger;
  self->challenger = NULL;
  xg_code code = xg_status_code(status);
  if (code != XG_CODE_UNSUPPORTED && code != XG_CODE_MEMORY) return status;
  xg_status_free(status);
  return XG_OK;
}

static xg_status settle(search *self, xg_choice *choice) {
  int winner = choice->estimated_best;
  for (int candidate = 0; candidate < choice->count; candidate++) {
    if (candidate == choice->estimated_best) continue;
    bool wins = false;
    choice->chosen = candidate;
    XG_TRY(try_current_choices(self, &wins));
    if (wins) winner = candidate;
  }
  choice->chosen = winner;
  return XG_OK;
}

// A candidate may bring up further choices, which join the end of the list.
static xg_status run_search(search *self) {
  const xg_tuning *tuning = self->job.compiler.target.tuning;
  XG_TRY(compile_candidate(self, &self->best));
  if (tuning->choices.count == 0) return XG_OK;
  XG_TRY(make_buffers(self));
  XG_TRY(run_for_results(self, self->best, self->expected));
  for (int i = 0; i < tuning->choices.count; i++) XG_TRY(settle(self, tuning->choices.items[i]));
  return XG_OK;
}

xg_status xg_search_choices(const xg_compile_job *job, xg_device *device,
                            xg_stand_in_clock *clock) {
  search self = {.job = *job, .device = device, .clock = clock};
  self.job.options.dump_directory = NULL;
  xg_status status = run_search(&self);
  xg_executable_destroy(self.best);
  for (int i = 0; i < self.arguments.count; i++) xg_buffer_destroy(self.arguments.items[i], NULL);
  for (int i = 0; i < self.results.count; i++) xg_buffer_destroy(self.results.items[i], NULL);
  xg_event_destroy(device, self.start);
  xg_event_destroy(device, self.end);
  xg_arena_release(&self.arena);
  return status;
}
