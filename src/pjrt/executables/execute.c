// Running an executable: holds the arguments' arrays, finds arrays for the results, and queues the
// run. Nothing changes for the caller until the run has been queued.
#include "pjrt/executables/executable.h"
#include "pjrt/ffi/ffi.h"

// Arrays come device by device, as the library takes them.
typedef struct run {
  const struct run *outer;  // Whose callback started this one.
  const PJRT_LoadedExecutable_Execute_Args *args;
  PJRT_Executable *executable;
  PJRT_Device *const *devices;
  int device_count, argument_count, result_count;
  pjrt_array **arguments, **results;
  xg_buffer **argument_buffers, **result_buffers;
  pjrt_ticket *tickets;
} run;

static _Thread_local const run *innermost_run;

static bool is_donated(const run *self, int argument) {
  const PJRT_ExecuteOptions *options = self->args->options;
  if (self->executable->arguments.infos[argument].donation < 0) return false;
  for (size_t i = 0; options && i < options->num_non_donatable_input_indices; i++)
    if (options->non_donatable_input_indices[i] == argument) return false;
  return true;
}

static PJRT_Error *hold_argument(run *self, int device, int index) {
  PJRT_Buffer *buffer = self->args->argument_lists[device][index];
  pjrt_array **array = &self->arguments[device * self->argument_count + index];
  if (buffer->memory->device != self->devices[device])
    return pjrt_invalid("argument %d is on %s, but the run is on %s", index,
                        buffer->memory->device->description.name,
                        self->devices[device]->description.name);
  if (!pjrt_same_type(buffer->type, self->executable->arguments.infos[index].type))
    return pjrt_invalid("argument %d has another shape or element type than the executable's",
                        index);
  *array = pjrt_buffer_hold(buffer);
  if (!*array)
    return pjrt_invalid(
        "Invalid buffer passed to Execute() as argument %d: Buffer has been deleted or donated.",
        index);
  if ((*array)->buffer) return NULL;
  pjrt_array *on_host = *array;
  *array = NULL;
  PJRT_Error *error = pjrt_upload(self->devices[device], buffer->type, on_host->host_data, array);
  pjrt_array_release(on_host);
  return error;
}

static PJRT_Error *refuse_second_use(const run *self, int device, int donated) {
  PJRT_Buffer *const *arguments = self->args->argument_lists[device];
  for (int i = 0; i < self->argument_count; i++)
    if (i != donated && arguments[i] == arguments[donated])
      return pjrt_invalid(
          "Attempt to %s in Execute(): arguments %d and %d are one array, as in "
          "f(donate(a), a)",
          is_donated(self, i) ? "donate the same buffer twice" : "use a buffer that is donated",
          donated, i);
  return NULL;
}

// An array that a pending read or another library still uses is left alone. The library then copies
// it into the result, and works there.
static PJRT_Error *find_result(run *self, int device, int index) {
  const xg_array_info *info = &self->executable->results.infos[index];
  pjrt_array **result = &self->results[device * self->result_count + index];
  if (info->donation >= 0 && is_donated(self, (int)info->donation)) {
    enum { HANDLE_AND_RUN = 2 };
    pjrt_array *donor = self->arguments[device * self->argument_count + info->donation];
    const PJRT_Buffer *buffer = self->args->argument_lists[device][info->donation];
    if (donor->references > HANDLE_AND_RUN) {
      PJRT_TRY(refuse_second_use(self, device, (int)info->donation));
    } else if (!donor->is_shared && pjrt_same_type(buffer->type, info->type)) {
      *result = pjrt_array_retain(donor);
      return NULL;
    }
  }
  return pjrt_device_allocate(self->devices[device], info->type, (uintptr_t)info, result);
}

static PJRT_Error *bind_arrays(run *self) {
  for (int device = 0; device < self->device_count; device++) {
    PJRT_TRY(pjrt_device_open(self->devices[device]));
    for (int i = 0; i < self->argument_count; i++) PJRT_TRY(hold_argument(self, device, i));
    for (int i = 0; i < self->result_count; i++) PJRT_TRY(find_result(self, device, i));
  }
  for (int i = 0; i < self->device_count * self->argument_count; i++)
    self->argument_buffers[i] = self->arguments[i]->buffer;
  for (int i = 0; i < self->device_count * self->result_count; i++)
    self->result_buffers[i] = self->results[i]->buffer;
  return NULL;
}

static xg_run_options run_options(const PJRT_Executable *executable) {
  return (xg_run_options){
      .struct_size = sizeof(xg_run_options),
      .flags = executable->settings.options.has_no_graphs ? XG_RUN_NO_GRAPHS : 0};
}

// Taking the temporaries is kept apart from the run, so that it can be tried again, and so that
// donated arguments outlive its failure.
static PJRT_Error *prepare_one_device(const run *self) {
  pjrt_resident *resident = &self->executable->resident;
  PJRT_Device *device = self->devices[0];
  xg_run_options options = run_options(self->executable);
  PJRT_Error *error =
      pjrt_from_status(xg_executable_prepare(resident->executable, device->handle, &options));
  if (pjrt_device_recover(device, error))
    error = pjrt_from_status(xg_executable_prepare(resident->executable, device->handle, &options));
  return error;
}

// A run with collectives cannot be tried again, so the room is made beforehand.
static PJRT_Error *make_room(const run *self) {
  const xg_executable_info *info = &self->executable->info;
  for (int i = 0; i < self->device_count; i++) {
    int64_t available = 0;
    PJRT_TRY(pjrt_from_status(xg_device_available_bytes(self->devices[i]->handle, &available)));
    if (available < info->peak_bytes) pjrt_device_trim(self->devices[i]);
  }
  return NULL;
}

static bool has_one_device(const run *self) {
  return pjrt_rank_count(&self->executable->settings) == 1;
}

static PJRT_Error *prepare(const run *self) {
  pjrt_resident *resident = &self->executable->resident;
  if (resident->is_prepared) return NULL;
  PJRT_TRY(has_one_device(self) ? prepare_one_device(self) : make_room(self));
  resident->is_prepared = true;
  return NULL;
}

// Every device must get the runs that communicate in one order.
static PJRT_Error *queue_on_all(const run *self, const xg_run_options *options) {
  const PJRT_Executable *executable = self->executable;
  PJRT_Client *client = executable->client;
  xg_communicator *communicator = NULL;
  if (!pjrt_is_in_host_call())
    pthread_mutex_lock(&client->communicating);
  else if (pthread_mutex_trylock(&client->communicating) != 0)
    return pjrt_invalid("a callback cannot run a function on several devices during another");
  PJRT_Error *error = pjrt_find_communicator(client, executable->settings.assignment,
                                             pjrt_rank_count(&executable->settings), &communicator);
  if (!error)
    error = pjrt_from_status(xg_execute_on_all(executable->resident.executable, communicator,
                                               self->argument_buffers, self->argument_count,
                                               self->result_buffers, self->result_count, options));
  if (error && communicator) pjrt_recover_communicator(client, communicator);
  pthread_mutex_unlock(&client->communicating);
  return error;
}

static PJRT_Error *queue(const run *self) {
  xg_run_options options = run_options(self->executable);
  if (!has_one_device(self)) return queue_on_all(self, &options);
  return pjrt_from_status(xg_execute(
      self->executable->resident.executable, self->devices[0]->handle, self->argument_buffers,
      self->argument_count, self->result_buffers, self->result_count, &options));
}

static void consume_donors(const run *self) {
  for (int i = 0; i < self->argument_count; i++)
    for (int device = 0; device < self->device_count && is_donated(self, i); device++)
      pjrt_buffer_delete(self->args->argument_lists[device][i]);
}

static PJRT_Error *move_results_to_host(run *self) {
  const pjrt_signature *signature = &self->executable->results;
  for (int i = 0; i < self->device_count * self->result_count; i++) {
    int device = i / self->result_count;
    if (signature->memory_kinds[i % self->result_count] != pjrt_memory_kind_names[PJRT_ON_HOST])
      continue;
    pjrt_array *on_host = NULL;
    PJRT_TRY(
        pjrt_download(self->devices[device], self->results[i], self->tickets[device], &on_host));
    pjrt_array_release(self->results[i]);
    self->results[i] = on_host;
  }
  return NULL;
}

static void deliver(run *self) {
  const PJRT_LoadedExecutable_Execute_Args *args = self->args;
  for (int device = 0; device < self->device_count; device++) {
    PJRT_Device *owner = self->devices[device];
    pjrt_array **results = &self->results[device * self->result_count];
    for (int i = 0; i < self->result_count; i++) {
      args->output_lists[device][i] = pjrt_buffer_create(
          &owner->memories[results[i]->buffer ? PJRT_ON_DEVICE : PJRT_ON_HOST],
          self->executable->results.infos[i].type, results[i], self->tickets[device]);
      results[i] = NULL;
    }
    if (args->device_complete_events)
      args->device_complete_events[device] =
          pjrt_event_of_ticket(owner->timeline, self->tickets[device], false);
  }
}

static PJRT_Error *perform(run *self) {
  PJRT_TRY(bind_arrays(self));
  PJRT_TRY(prepare(self));
  static _Atomic int64_t run_count;
  int64_t run_id = run_count++;
  for (int device = 0; device < self->device_count; device++)
    self->devices[device]->run_id = run_id;
  const PJRT_ExecuteOptions *options = self->args->options;
  const PJRT_ExecuteContext *outer = pjrt_exchange_context(options ? options->context : NULL);
  PJRT_Error *error = queue(self);
  pjrt_exchange_context(outer);
  consume_donors(self);
  PJRT_TRY(error);
  for (int device = 0; device < self->device_count; device++)
    PJRT_TRY(pjrt_timeline_issue(self->devices[device]->timeline, &self->tickets[device]));
  if (self->executable->settings.host_results) PJRT_TRY(move_results_to_host(self));
  deliver(self);
  return NULL;
}

static PJRT_Error *check_request(const run *self) {
  const PJRT_LoadedExecutable_Execute_Args *args = self->args;
  for (const run *outer = self->outer; outer; outer = outer->outer)
    if (outer->executable == self->executable)
      return pjrt_invalid("a function cannot run from its own callback");
  if (args->execute_device && !has_one_device(self) &&
      (args->executable->device_count != 1 || args->executable->devices[0] != args->execute_device))
    return pjrt_unimplemented("an executable starts on all of a process's devices at once");
  if (args->executable->is_deleted) return pjrt_invalid("the executable has been deleted");
  if (args->num_devices != (size_t)self->device_count)
    return pjrt_invalid(
        "given arguments for %zu devices, but the executable has %d in this process",
        args->num_devices, self->device_count);
  if (self->device_count && args->num_args != (size_t)self->argument_count)
    return pjrt_invalid("Execution supplied %zu arguments but compiled program expected %d",
                        args->num_args, self->argument_count);
  return NULL;
}

static PJRT_Error *execute(PJRT_LoadedExecutable_Execute_Args *args) {
  const PJRT_LoadedExecutable *loaded = args->executable;
  run self = {.outer = innermost_run,
              .args = args,
              .executable = loaded->executable,
              .devices = args->execute_device ? &args->execute_device : loaded->devices,
              .device_count = args->execute_device ? 1 : loaded->device_count,
              .argument_count = loaded->executable->arguments.count,
              .result_count = loaded->executable->results.count};
  PJRT_TRY(check_request(&self));
  if (self.device_count == 0) return NULL;
  int arguments = self.device_count * self.argument_count;
  int arrays = arguments + self.device_count * self.result_count;
  self.arguments = PJRT_NEW(pjrt_array *, arrays);
  self.results = self.arguments + arguments;
  self.argument_buffers = PJRT_NEW(xg_buffer *, arrays);
  self.result_buffers = self.argument_buffers + arguments;
  self.tickets = PJRT_NEW(pjrt_ticket, self.device_count);
  innermost_run = &self;
  PJRT_Error *error = perform(&self);
  innermost_run = self.outer;
  for (int i = 0; i < arrays; i++) pjrt_array_release(self.arguments[i]);
  free(self.arguments);
  free(self.argument_buffers);
  free(self.tickets);
  return error;
}

void pjrt_bind_execution(PJRT_Api *api) { api->PJRT_LoadedExecutable_Execute = execute; }
