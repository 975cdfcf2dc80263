// Plays the framework: calls the plugin through PJRT's table, on the simulator.
// Any failure fails the test, unless a function returns the error.
#ifndef XG_TESTS_PJRT_FRAMEWORK_H
#define XG_TESTS_PJRT_FRAMEWORK_H

#include "core/base/simulator_control.h"
#include "pjrt/base/protobuf.h"
#include "pjrt/plugin.h"
#include "support/test.h"

// The arguments of a function, by its name without "PJRT_".
#define ARGS(function, ...) \
  ((PJRT_##function##_Args){.struct_size = PJRT_##function##_Args_STRUCT_SIZE, __VA_ARGS__})
#define TRY_CALL(function, ...) GetPjrtApi()->PJRT_##function(&ARGS(function, __VA_ARGS__))
// Gives the arguments after the call.
#define CALL(function, ...)                                      \
  __extension__({                                                \
    PJRT_##function##_Args called = ARGS(function, __VA_ARGS__); \
    assert_success(GetPjrtApi()->PJRT_##function(&called));      \
    called;                                                      \
  })

void assert_success(PJRT_Error *error);
void assert_error(PJRT_Error *error, PJRT_Error_Code code, const char *fragment);  // Frees it.

const xg_sim_control_table *simulator(void);
xg_sim_totals totals(void);

void choose_simulator(void);  // With neither ptxas nor the disk cache.
PJRT_Client *create_client(void);
void destroy_client(PJRT_Client *client);  // And checks that nothing is left on the devices.
PJRT_Device *device_of(PJRT_Client *client, int id);
PJRT_Extension_Base *find_extension(PJRT_Extension_Type type);

// Both stand for {first, first + step, ...} of four floats.
PJRT_Buffer *make_vector(PJRT_Client *client, int device, float first, float step);
void assert_vector(PJRT_Buffer *buffer, float first, float step);
void read_buffer(PJRT_Buffer *buffer, void *out_data, size_t size);
void *address_of(PJRT_Buffer *buffer);
void destroy_buffer(PJRT_Buffer *buffer);
PJRT_Error *await_and_destroy(PJRT_Event *event);

// `options` is a CompileOptionsProto, which this frees.
PJRT_Error *try_compile(PJRT_Client *client, const char *text, pjrt_message options,
                        PJRT_LoadedExecutable **out_executable);
PJRT_LoadedExecutable *compile(PJRT_Client *client, const char *text);
void destroy_executable(PJRT_LoadedExecutable *executable);
// On one device.
PJRT_Error *try_execute(PJRT_LoadedExecutable *executable, PJRT_Buffer *const *arguments, int count,
                        PJRT_Buffer **out_results);

#endif
