// xla-gpu-run as a user meets it: each row is a shell command, run in a folder of sample files.
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "core/files/arrays.h"
#include "support/reference.h"
#include "support/scratch.h"

static const struct {
  const char *name, *text;
} samples[] = {
    {"subtract.hlo",
     "HloModule m, input_output_alias={ {}: (0, {}, may-alias) }\n"
     "ENTRY main {\n  x.1 = f32[3] parameter(0)\n  p__h___0___y__.1 = f32[3] parameter(1)\n"
     "  ROOT z = f32[3] subtract(x.1, p__h___0___y__.1)\n}\n"},
    {"product.hlo",
     "x = f32[64,64] parameter(0)\n"
     "y = f32[64,64] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"},
    {"fma.hlo", "x = f32[99] parameter(0) y = f32[99] parameter(1) z = add(multiply(x, y), x)"},
    {"chain.hlo", "x = f32[9999] parameter(0) y = add(sine(x), cosine(x))"},
    {"pair.hlo",
     "x = f32[3] parameter(0) y = negate(x), metadata={op_name=\"f/caf\xc3\xa9\\n\"}\n"
     "z = tuple(y, sine(x))"},
    {"ptxas", "#!/bin/sh\necho \"ptxas fatal   : Unsupported .version 8.7\"; exit 255\n"},
    {"attention.hlo",
     "add { a = bf16[] parameter(0) b = bf16[] parameter(1) ROOT c = add(a, b) }\n"
     "ENTRY main { x = bf16[40,16] parameter(0)\n"
     "  s = bf16[40,40] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}\n"
     "  shift = bf16[40,40] broadcast(bf16[] constant(64)), dimensions={}\n"
     "  e = exponential(subtract(s, shift))\n"
     "  sum = bf16[40] reduce(e, bf16[] constant(0)), dimensions={1}, to_apply=add\n"
     "  out = bf16[40,16] dot(e, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n"
     "  ROOT both = tuple(sum, out) }\n"},
    {"masked.hlo",
     "x = f32[4,4] parameter(0) scale = f32[4,4] broadcast(f32[] constant(1.25)), dimensions={}\n"
     "row = s32[4,4] iota(), iota_dimension=0\ncolumn = s32[4,4] iota(), iota_dimension=1\n"
     "keeps = compare(row, column), direction=GE\n"
     "low = f32[4,4] broadcast(f32[] constant(-1e30)), dimensions={}\n"
     "y = select(keeps, multiply(x, scale), low)\n"},
    {"momentum.hlo",
     "params__w__.1 = f32[3] parameter(0) momentum__w__.1 = f32[3] parameter(1) "
     "z = add(params__w__.1, momentum__w__.1)"},
    {"model.safetensors.index.json",
     "{\"metadata\": {}, \"weight_map\": {\"h.0.y\": \"named.safetensors\", "
     "\"x\": \"rival.safetensors\"}}"},
    {"wrong.hlo", "x = f32[3] parameter(0)\ny = f32[4] negate(x)\n"},
    {"elided.hlo", "x = f32[30] constant({...})\ny = f32[30] negate(x)\n"},
    {"printing.hlo",
     "x = f32[3] parameter(0)\n"
     "p = () custom-call(x), custom_call_target=\"xla_ffi_python_gpu_callback\", "
     "custom_call_has_side_effect=true\n"
     "ROOT y = f32[3] negate(x)\n"},
    {"calling.hlo",
     "y = f32[3] custom-call(), custom_call_target=\"xla_ffi_python_cpu_callback\"\n"},
    {"foreign.hlo", "y = f32[3] custom-call(), custom_call_target=\"lapack_sgetrf\"\n"},
    {"huge.hlo", "x = f32[1000000,1000000] parameter(0)\ny = f32[1000000,1000000] negate(x)\n"},
    {"vast.hlo", "x = f32[] parameter(0) y = f32[1000000,1000000000] broadcast(x), dimensions={}"},
    {"endless.hlo",
     "c { x = u32[] parameter(0) ROOT y = pred[] compare(x, add(x, u32[] constant(1))), "
     "direction=NE }\n"
     "b { x = u32[] parameter(0) ROOT y = multiply(x, x) }\n"
     "ENTRY main { x = u32[] parameter(0) ROOT y = u32[] while(x), condition=c, body=b }\n"},
    {"sharded.hlo",
     "HloModule m, num_partitions=2\n"
     "ENTRY main { x = f32[3] parameter(0), sharding={devices=[2]<=[2]} y = f32[3] parameter(1)\n"
     "  r = f32[3] reverse(x), dimensions={0} ROOT z = subtract(r, y), sharding={devices=[2]<=[2]} "
     "}"},
    {"partitioned.hlo",
     "HloModule m, is_scheduled=true, num_partitions=3\n"
     "ENTRY main { x = f32[1] parameter(0), sharding={devices=[3]<=[3]}\n"
     "  y = f32[3] parameter(1), sharding={replicated}\n"
     "  all = f32[3] all-gather(x), dimensions={0}, channel_id=1, replica_groups={{0,1,2}}, "
     "use_global_device_ids=true\n"
     "  ROOT z = subtract(all, y), sharding={replicated} }"},
    {"replicas.hlo",
     "HloModule m, replica_count=2\n"
     "ENTRY main { x = u32[3] parameter(0) ROOT id = u32[] replica-id() }"},
    {"old.npz", "precious"},
};

static void write_npz(const char *name, const char *text) {
  xg_literal_vector arrays = evaluate_text(text, 0);
  XG_ASSERT_OK(xg_write_npz(scratch_path(name), arrays.count, arrays.items));
}

// Holds {1, 1, 1} and then {5, 6, 7}.
static void write_safetensors(const char *name, const char *first, const char *second) {
  const char *header =
      xg_arena_printf(&test_arena,
                      "{\"%s\":{\"dtype\":\"F32\",\"shape\":[3],\"data_offsets\":[0,12]},"
                      "\"%s\":{\"dtype\":\"F32\",\"shape\":[3],\"data_offsets\":[12,24]}}",
                      first, second);
  xg_text bytes = {0};
  xg_text_append_bytes(&bytes, &(uint64_t){strlen(header)}, 8);
  xg_text_append(&bytes, header);
  xg_text_append_bytes(&bytes, (float[]){1, 1, 1, 5, 6, 7}, 24);
  write_scratch(name, bytes.data, bytes.length);
  xg_text_release(&bytes);
}

static void write_samples(void) {
  for (int i = 0; i < XG_LENGTH(samples); i++)
    write_scratch(samples[i].name, samples[i].text, strlen(samples[i].text));
  write_npz("in.npz", "t = tuple(f32[3] constant({5, 6, 7}), f32[3] constant({1, 2, 4}))");
  write_npz("types.npz", "t = tuple(f32[3] constant({5, 6, 7}), s32[3] constant({1, 2, 4}))");
  write_npz("right.npz", "t = f32[3] constant({4, 4, 3})");
  write_npz("near.npz", "t = f32[3] constant({4, 4.1, 3})");
  XG_ASSERT_OK(xg_write_npy(scratch_path("nines.npy"),
                            evaluate_text("t = f32[3] constant({9, 9, 9})", 0).items[0]));
  write_safetensors("named.safetensors", "h.0.y", "x");
  write_safetensors("ordered.safetensors", "b", "a");
  write_safetensors("rival.safetensors", "x", "w");
  write_safetensors("numbered.safetensors", "input_1", "input_0");
  write_npz("wide.npz", "t = tuple(f64[3] constant({5, 6, 7}), f32[3] constant({1, 2, 4}))");
  size_t size = 0;
  const char *with_text = read_whole_file("tests/data/arrays/with_text.npz", &size);
  write_scratch("with_text.npz", with_text, size);
  write_safetensors("partial.safetensors", "p.h.0.y", "unused");
  setenv("XLA_GPU_CACHE_DIR", scratch_path("cache"), true);
  setenv("COMMAND", build_product("xla-gpu-run"), true);
}

// clang-format off
static const struct {
  const char *command;  // `run` is xla-gpu-run on the simulator.
  int status;
  const char *fragment;  // Of all that it prints.
} commands[] = {
    {"run --help", 0, "--matmul-precision=default|highest"},
    {"run --version", 0, "xla-gpu-run 1."},
    {"run --list-passes", 0, " (required)\n"},
    {"run --list-devices", 0, "sim "},
    {"run subtract.hlo --inputs=in.npz", 0, "result 0: f32[3] {4, 4, 3}"},
    {"run - --inputs in.npz --device=reference <subtract.hlo", 0, "{4, 4, 3}"},
    {"run subtract.hlo --inputs=in.npz --repeat=3 --graphs=off --streams=1", 0, "{4, 4, 3}"},
    {"run subtract.hlo --input=nines.npy --input=nines.npy", 0, "{0, 0, 0}"},
    {"run subtract.hlo --inputs=named.safetensors", 0, "{4, 5, 6}"},
    {"run subtract.hlo --inputs=ordered.safetensors", 0, "{-4, -5, -6}"},
    {"run subtract.hlo --inputs=ordered.safetensors", 0, "order of the file: 'b' to argument 0 (x.1), 'a' to argument 1 (p__h"},
    {"run momentum.hlo --inputs=rival.safetensors", 0, "warning: the array 'w' feeds both argument 0 (params__w__.1) and argument 1 (momentum__w__.1)"},
    {"run subtract.hlo --inputs=named.safetensors --inputs=rival.safetensors", 0, "takes 'x' from rival.safetensors, and not 'x' from named.safetensors"},
    {"for f in in.npz named.safetensors numbered.safetensors; do run subtract.hlo --strict-inputs --inputs=$f || exit; done", 0, "{4, 5, 6}\nresult 0: f32[3] {4, 5, 6}"},
    {"run subtract.hlo --inputs=wide.npz --strict-inputs", 0, "converted 'arr_0' from f64 to f32, for argument 0 (x.1)\nresult 0: f32[3] {4, 4, 3}"},
    {"run subtract.hlo --inputs=with_text.npz --strict-inputs", 0, "{4, 4, 3}"},
    {"run subtract.hlo --inputs=model.safetensors.index.json --strict-inputs", 0, "{0, 0, 0}"},
    {"run subtract.hlo --inputs=. --strict-inputs", 0, "{0, 0, 0}"},
    {"mkdir m && cp partial.safetensors rival.safetensors m && run subtract.hlo --inputs=m/", 0, "{0, 0, 0}"},
    {"run subtract.hlo --inputs=partial.safetensors --input=nines.npy", 0, "{8, 8, 8}"},
    {"run subtract.hlo --inputs=in.npz --output=new.npz && cmp new.npz right.npz", 0, ""},
    {"run subtract.hlo --check --seed=7 --arch=sm_120", 0, "results match the reference"},
    {"for n in 87 103 110 121; do run fma.hlo --check --arch=sm_$n || exit; done", 0, "results match"},
    {"XLA_GPU_SIM_DEVICES=2 run sharded.hlo --inputs=in.npz --check --bench", 0, " nccl "},
    {"export XLA_GPU_SIM_DEVICES=2; run sharded.hlo --compile-only --save=s && run s --inputs=in.npz", 0, "{6, 4, 1}"},
    {"XLA_GPU_SIM_DEVICES=3 run partitioned.hlo --inputs=in.npz --check", 0, "f32[3] {4, 4, 3}"},
    {"XLA_GPU_SIM_DEVICES=2 run replicas.hlo --check", 0, "u32[2] {0, 1}"},
    {"run partitioned.hlo --inputs=in.npz --device=reference", 0, "f32[3] {4, 4, 3}"},
    {"run sharded.hlo", 2, "is for 2 devices, and the simulator has 1: set XLA_GPU_SIM_DEVICES=2"},
    {"run product.hlo --check", 0, "results match the reference"},
    {"run attention.hlo --check", 0, "match the reference\nxla-gpu-run: that rests on a second"},
    {"run attention.hlo --device=reference --output=a.npz && run attention.hlo --expect=a.npz", 0, "results match"},
    {"echo 'y = log(f32[2] constant({-1, -2}))' | run - --check", 0, "warning: result 0 is all NaN"},
    {"run attention.hlo --compare-fusion | grep -c agree", 0, "3\n"},
    {"run product.hlo --autotune --check", 0, "nothing can be timed"},
    {"run product.hlo --check --matmul-precision=highest --rtol=1e-5 --atol=1e-5", 0, "match"},
    {"run subtract.hlo --inputs=in.npz --expect=near.npz --atol=0.2", 0, "results match"},
    {"run elided.hlo --fill-elided --check", 0, "results match"},
    {"run printing.hlo --drop-callbacks --check", 0, "results match"},
    {"CUDA_VISIBLE_DEVICES= run subtract.hlo --device=auto", 0, "runs on the simulator"},
    {"run subtract.hlo --rtol=1", 0, "do nothing without --check"},
    {"run subtract.hlo --inputs=in.npz --output=- --bench 2>table | cmp - right.npz && cat table", 0, "Whole run"},
    {"test \"$(run subtract.hlo --stats=/dev/stdout | head -n 1)\" = {", 0, "result 0"},
    {"run subtract.hlo --compile-only --save=- | run - --inputs=in.npz", 0, "{4, 4, 3}"},
    {"run subtract.hlo --stats=/dev/null --trace=/dev/null", 0, "result 0"},
    {"run subtract.hlo --compile-only --save=s && run s --arch=sm_80 --save=s && run s --emit=plan", 0, "for sm_80"},
    {"XLA_GPU_SIM_ARCH=sm_80 run subtract.hlo --emit=ptx", 0, ".target sm_80"},
    {"XLA_GPU_SIM_ARCH= run subtract.hlo --arch=sm_120", 0, "result 0"},
    {"ulimit -f 1; run subtract.hlo && test -z \"$(ls -A cache)\"", 0, "result 0"},
    {"run subtract.hlo --emit=hlo", 0, "fusion("},
    {"run pair.hlo --emit=plan", 0, "// f/caf\xc3\xa9?\n"},
    {"chmod +x ptxas; XLA_GPU_PTXAS=./ptxas run subtract.hlo --save=s && run s --inputs=in.npz", 0, "{4, 4, 3}"},
    {"run subtract.hlo --emit=llvm", 0, "define "},
    {"run subtract.hlo --emit=ptx --arch=sm_80 --device=cuda", 0, ".target sm_80"},
    {"run subtract.hlo --emit=plan", 0, "kernel"},
    {"run subtract.hlo --emit=dot", 0, "digraph"},
    {"run subtract.hlo --compile-only --dump=a/b && ls a/b", 0, "00-parsed.hlo\n01-"},
    {"run huge.hlo --compile-only --stats=/dev/stdout", 0, "\"temp_bytes\": 0,"},
    {"run subtract.hlo --repeat=3 --stats=/dev/stdout", 0, "\"host_waits\": 0,\n  \"allocations\": 0"},
    {"run subtract.hlo && run subtract.hlo --stats=/dev/stdout", 0, "\"cache_hit\": true"},
    {"run subtract.hlo --no-cache && test ! -e cache", 0, ""},
    {"run subtract.hlo --bench", 0, "not measurements. The simulator counted"},
    {"run subtract.hlo --bench --sample=1", 0, "(estimate)"},
    {"run subtract.hlo --bench --stats=/dev/stdout", 0, "\"simulator\": {\"launches\": 1, \"warp_instructions\": "},
    {"run endless.hlo --bench --sample=1 --disable-pass=resident-loops", 0, "(estimate)"},
    {"run huge.hlo --bench --compile-only", 0, "not measurements.\n"},
    {"run subtract.hlo --trace=/dev/stdout", 0, "traceEvents"},
    {"run subtract.hlo --compile-only --save=s && run s --inputs=in.npz --check", 0, "{4, 4, 3}"},
    {"run subtract.hlo --compile-only --arch=sm_120 --save=s && run s", 0, "compiled again"},
    {"run subtract.hlo --compare-fusion --inputs=in.npz --expect=right.npz | grep -c agree", 0, "3\n"},
    {"run fma.hlo --compare-fusion --fusion=none | grep baseline", 0, "none            2        2"},
    {"run fma.hlo --compare-fusion --stats=/dev/stdout", 0, "{\"name\": \"stitch\", \"kernels\": 1,"},
    {"run fma.hlo --compare-fusion --bench --check --repeat=2", 0, "estimates for sm_90, not"},
    {"run fma.hlo --compare-fusion --device=reference", 0, "not compared: the reference"},
    {"run huge.hlo --compare-fusion --compile-only", 0, "not compared: --compile-only"},
    {"CUDA_VISIBLE_DEVICES= run huge.hlo --compare-fusion --device=auto", 0, "too large to simulate"},
    {"run chain.hlo --compare-fusion --memory-limit=90KB", 0, "none: the module needs"},
    {"run fma.hlo --compile-only --fusion=none --save=s && run s --compare-fusion | grep baseline", 0, "stitch          1"},
    {"run fma.hlo --report=page --sample=1 && grep -c sector_bytes page", 0, "not compared: --sample"},

    {"run masked.hlo --device=reference --output=a.npz && sed s/1.25/1.26/ masked.hlo | run - --expect=a.npz", 1, "10 of 16 elements differ"},
    {"run fma.hlo --compare-fusion --rtol=0 --output=old.npz", 1, "results of none differ from those of stitch"},
    {"run subtract.hlo --inputs=in.npz --expect=near.npz --output=old.npz", 1, "element [1] is 4, expected 4.09"},

    {"run", 2, "no file given"},
    {"run subtract.hlo wrong.hlo", 2, "give one file"},
    {"run subtract.hlo --fast", 2, "unknown option '--fast'"},
    {"run subtract.hlo --check=yes", 2, "--check takes no value"},
    {"run subtract.hlo --output --check", 2, "--output needs a value"},
    {"run subtract.hlo --repeat=-1", 2, "--repeat is '-1'"},
    {"run subtract.hlo --graphs=o", 2, "takes on|off"},
    {"run subtract.hlo --memory-limit=2X", 2, "a size such as"},
    {"run subtract.hlo --device=cuda:x", 2, "--device is 'cuda:x'"},
    {"run subtract.hlo --arch=sm_70", 2, "sm_70"},
    {"run subtract.hlo --fusion=best", 2, "choose one of"},
    {"run subtract.hlo --disable-pass=nothing", 2, "there is no pass 'nothing'"},
    {"run subtract.hlo --compile-only --check", 2, "--check needs results"},
    {"run subtract.hlo --emit=hlo --report=old.npz", 2, "--emit stops before --report"},
    {"run subtract.hlo --report=nowhere/page.html", 2, "cannot write nowhere/page.html"},
    {"run wrong.hlo --report=old.npz", 2, "wrong.hlo:2:"},
    {"run missing.hlo --output=old.npz", 2, "missing.hlo"},
    {"run wrong.hlo --output=old.npz", 2, "wrong.hlo:2:"},
    {"run elided.hlo", 2, "--fill-elided"},
    {"run printing.hlo", 2, "--drop-callbacks"},
    {"run calling.hlo --drop-callbacks", 2, "cannot be dropped"},
    {"run foreign.hlo --compile-only", 2, "unknown custom call \"lapack_sgetrf\""},
    {"run foreign.hlo --device=reference", 2, "\"lapack_sgetrf\""},
    {"run huge.hlo --output=old.npz", 2, "needs 8 TB of device memory"},
    {"run vast.hlo", 2, "past the limit of any device's memory"},
    {"run huge.hlo --device=reference", 2, "the host's memory"},
    {"run product.hlo --memory-limit=1KiB", 2, "needs"},
    {"run subtract.hlo --inputs=right.npz --output=old.npz", 2, "holds 1 array, but the module has 2 arguments"},
    {"run subtract.hlo --inputs=types.npz", 2, "types.npz: argument 1"},
    {"run subtract.hlo --inputs=partial.safetensors", 2, "no array has the name of argument 0 (x.1)"},
    {"run subtract.hlo --inputs=ordered.safetensors --strict-inputs --output=old.npz", 2, "--strict-inputs refuses"},
    {"run momentum.hlo --inputs=rival.safetensors --strict-inputs", 2, "'w' feeds both"},
    {"echo 'a = f32[3] parameter(0) b = f32[3] parameter(1) note = f32[] parameter(2)' | run - --inputs=with_text.npz", 2, "note.npy: the NumPy type 'U5' is not supported"},
    {"rm rival.safetensors; run subtract.hlo --inputs=.", 2, "cannot open ./rival.safetensors"},
    {"cp ordered.safetensors rival.safetensors; run subtract.hlo --inputs=.", 2, "x is not in its shard, rival.safetensors"},
    {"sed 's|rival|../rival|' *.json >i; run subtract.hlo --inputs=i", 2, "not a file in the index's folder"},
    {"cp *.json b.safetensors.index.json; run subtract.hlo --inputs=.", 2, "several indexes"},
    {"echo {} >config.json; run subtract.hlo --inputs=config.json", 2, "not a safetensors index"},
    {"mkdir m; run subtract.hlo --inputs=m", 2, "a folder with no .safetensors file"},
    {"run subtract.hlo --inputs=old.npz", 2, "old.npz"},
    {"run subtract.hlo --output=nowhere/out.npz", 2, "cannot write nowhere/out.npz"},
    {"run endless.hlo --output=nowhere/", 2, "cannot write nowhere/"},
    {"run endless.hlo --output=old.npz/out.npz", 2, "Not a directory"},
    {"run subtract.hlo --output=old.npz --stats=./old.npz", 2, "--output and --stats both name"},
    {"run subtract.hlo --save=./subtract.hlo", 2, "--save would replace the module"},
    {"run pair.hlo --output=out.npy --save=old.npz --trace=new.json || test -e new.json || exit 2", 2, "holds one array"},
    {"run subtract.hlo --inputs=types.npz --trace=old.npz", 2, "types.npz"},
    {"XLA_GPU_SIM_ARCH=sm_80 run subtract.hlo --arch=sm_90", 2, "is for sm_90"},
    {"{ run subtract.hlo --output=- --stats=-; echo $? >status; } | cat; exit $(cat status)", 2, "both name"},
    {"run --help >/dev/full", 2, "standard output"},
    {"run subtract.hlo --emit=hlo >/dev/full", 2, "standard output"},
    {"run subtract.hlo --compile-only --save=s && head -c 99 s >t && run t", 2, "truncated"},

    {"CUDA_VISIBLE_DEVICES= run subtract.hlo --device=cuda --output=old.npz", 3, "xla-gpu-run: "},
    {"chmod +x ptxas; export XLA_GPU_PTXAS=./ptxas; run fma.hlo --save=s && run fma.hlo --assemble", 3, "too old for sm_90"},
    {"XLA_GPU_SIM_FAIL=3:memory run subtract.hlo", 3, "out of memory"},
    {"XLA_GPU_SIM_FAIL=30 run subtract.hlo --output=old.npz", 3, "xla-gpu-run: "},
};
// clang-format on

// Returns how it ended, as waitpid gives it. What it printed is in the file "printed".
static int run_shell(const char *command) {
  return system(xg_arena_printf(  // NOLINT(cert-env33-c): the commands are those above.
      &test_arena, "cd '%s'; run() { \"$COMMAND\" --device=sim \"$@\"; }; exec >printed 2>&1; %s",
      scratch_path(""), command));
}

START_TEST(behaves_as_documented) {
  int ending = run_shell(commands[_i].command);
  const char *printed = read_whole_file(scratch_path("printed"), NULL);
  ck_assert_msg(WIFEXITED(ending) && WEXITSTATUS(ending) == commands[_i].status &&
                    strstr(printed, commands[_i].fragment),
                "`%s` exited with %d and printed:\n%.2000s", commands[_i].command,
                WEXITSTATUS(ending), printed);
  ck_assert_str_eq(read_whole_file(scratch_path("old.npz"), NULL), "precious");
}
END_TEST

// The note about the simulator says that the run is about to start.
START_TEST(an_interrupt_ends_an_endless_loop) {
  int ending = run_shell(
      "(until grep -q xla-gpu-run printed || ! kill -0 $$; do sleep 0.05; done; sleep 0.2; "
      "kill -INT $$) & "
      "CUDA_VISIBLE_DEVICES= exec \"$COMMAND\" endless.hlo --output=old.npz");
  ck_assert(WIFSIGNALED(ending) && WTERMSIG(ending) == SIGINT);
  ck_assert_str_eq(read_whole_file(scratch_path("old.npz"), NULL), "precious");
}
END_TEST

XG_TEST_SUITE(command, cases) {
  tcase_add_checked_fixture(cases, write_samples, NULL);
  tcase_add_loop_test(cases, behaves_as_documented, 0, XG_LENGTH(commands));
  tcase_add_test(cases, an_interrupt_ends_an_endless_loop);
}
