// Every form of every instruction that the engine runs, after the PTX ISA's chapter on them.
#include "sim/engine/ptx/forms.h"

#define OP(name) XG_SIM_OP_##name
#define SYNTAX(name) XG_SIM_SYNTAX_##name

#define SHORT_INTEGER "u16|u32|s16|s32"
#define LONG_INTEGER "u64|s64"
#define ANY_INTEGER "u8|u16|u32|u64|s8|s16|s32|s64"
#define BITS "b16|b32|b64"
#define ROUNDING "rn|rz|rm|rp"
#define TO_INTEGER "rni|rzi|rmi|rpi"
#define ORDERED "eq|ne|lt|le|gt|ge"
#define UNSIGNED_ORDER ORDERED "|lo|ls|hi|hs"
#define FLOAT_ORDER ORDERED "|equ|neu|ltu|leu|gtu|geu|num|nan"
#define COMBINED " ?and|or|xor "
#define SCOPE "cta|cluster|gpu|sys"
#define SHARED "shared|shared::cta"
#define ANY_SHARED SHARED "|shared::cluster"
#define COMMON_SPACE " ?global|" ANY_SHARED " "
#define EVICTION \
  "L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate"
#define POLICY " ?L2::cache_hint "
#define PREFETCH " ?L2::64B|L2::128B|L2::256B "
#define DATA " ?v2|v4|v8 b8|" BITS "|b128|" ANY_INTEGER "|f32|f64"
#define ATOM "atom ?relaxed|acquire|release|acq_rel ?" SCOPE POLICY
#define RED "red ?relaxed|release ?" SCOPE POLICY
#define MMA "mma sync aligned row col "
#define WGMMA "wgmma mma_async sync aligned "
#define COMPLETES " mbarrier::complete_tx::bytes "
#define TENSOR " tensor 1d|2d|3d|4d|5d "
#define BULK_REDUCE "cp reduce async bulk global shared::cta bulk_group" POLICY
#define ARRIVE "mbarrier arrive|arrive_drop ?cta|cluster ?expect_tx|noComplete ?" ANY_SHARED
#define WAIT "mbarrier test_wait|try_wait ?parity ?cta|cluster ?" SHARED

// clang-format off
#define FLOAT_ARITHMETIC(name, operation) \
  {name " ?" ROUNDING " ?ftz ?sat f32", OP(operation), 1, 0, 0}, \
  {name " ?" ROUNDING " f64", OP(operation), 2, 0, 0}, \
  {name " ?" ROUNDING " ?ftz f32x2", OP(operation##_pair), 1, 100, 86}, \
  {name " ?rn ?ftz ?sat f16", OP(operation), 1, 0, 0}, \
  {name " ?rn ?ftz ?sat f16x2", OP(operation##_pair), 1, 0, 0}, \
  {name " ?rn bf16", OP(operation), 1, 90, 78}, \
  {name " ?rn bf16x2", OP(operation##_pair), 1, 90, 78}

#define FLOAT_SIGN(name, operation, f16_ptx) \
  {name " ?ftz f32", OP(operation), 1, 0, 0}, \
  {name " f64", OP(operation), 1, 0, 0}, \
  {name " ?ftz f16", OP(operation), 1, 0, f16_ptx}, \
  {name " ?ftz f16x2", OP(operation##_pair), 1, 0, f16_ptx}, \
  {name " bf16", OP(operation), 1, 80, 70}, \
  {name " bf16x2", OP(operation##_pair), 1, 80, 70}

#define EXTREMUM(name, operation) \
  {name " " SHORT_INTEGER, OP(operation), 1, 0, 0}, \
  {name " " LONG_INTEGER, OP(operation), 4, 0, 0}, \
  {name " relu s32", OP(operation), 1, 90, 80}, \
  {name " u16x2|s16x2", OP(operation##_pair), 1, 90, 80}, \
  {name " relu s16x2", OP(operation##_pair), 1, 90, 80}, \
  {name " ?ftz ?NaN f32", OP(float_##operation), 1, 0, 0}, \
  {name " f64", OP(float_##operation), 4, 0, 0}, \
  {name " ?ftz ?NaN f16", OP(float_##operation), 1, 80, 70}, \
  {name " ?ftz ?NaN f16x2", OP(float_##operation##_pair), 1, 80, 70}, \
  {name " ?NaN bf16", OP(float_##operation), 1, 80, 70}, \
  {name " ?NaN bf16x2", OP(float_##operation##_pair), 1, 80, 70}, \
  {name " ?ftz ?NaN xorsign abs f32|f16", OP(float_##operation), 1, 86, 72}, \
  {name " ?NaN xorsign abs bf16", OP(float_##operation), 1, 86, 72}, \
  {name " ?NaN xorsign abs bf16x2", OP(float_##operation##_pair), 1, 86, 72}, \
  {name " ?ftz ?NaN xorsign abs f16x2", OP(float_##operation##_pair), 1, 86, 72}

#define BITWISE(name, operation) \
  {name " pred|b16|b32", OP(operation), 1, 0, 0}, \
  {name " b64", OP(operation), 2, 0, 0}

#define UPDATES(name, syntax) \
  {name COMMON_SPACE "and|or|xor b32|b64", SYNTAX(syntax), 1, 0, 0}, \
  {name COMMON_SPACE "add u32|s32|u64|f32|f64", SYNTAX(syntax), 1, 0, 0}, \
  {name COMMON_SPACE "inc|dec u32", SYNTAX(syntax), 1, 0, 0}, \
  {name COMMON_SPACE "min|max u32|s32|u64|s64", SYNTAX(syntax), 1, 0, 0}, \
  {name COMMON_SPACE "add noftz f16|f16x2", SYNTAX(syntax), 1, 0, 0}, \
  {name COMMON_SPACE "add noftz bf16|bf16x2", SYNTAX(syntax), 1, 90, 78}, \
  {name " ?global add v2|v4 f32", SYNTAX(syntax), 1, 90, 81}, \
  {name " ?global add|min|max noftz v2|v4|v8 f16|bf16", SYNTAX(syntax), 1, 90, 81}, \
  {name " ?global add|min|max noftz v2|v4 f16x2|bf16x2", SYNTAX(syntax), 1, 90, 81}

const xg_sim_pattern xg_sim_patterns[] = {
  // Integers.
  {"add " SHORT_INTEGER, OP(add), 1, 0, 0},
  {"add " LONG_INTEGER, OP(add), 2, 0, 0},
  {"add sat s32", OP(add), 4, 0, 0},
  {"add u16x2|s16x2", OP(add_pair), 1, 90, 80},
  {"sub " SHORT_INTEGER, OP(subtract), 1, 0, 0},
  {"sub " LONG_INTEGER, OP(subtract), 2, 0, 0},
  {"sub sat s32", OP(subtract), 4, 0, 0},
  {"mul lo|hi " SHORT_INTEGER, OP(multiply), 1, 0, 0},
  {"mul lo " LONG_INTEGER, OP(multiply), 4, 0, 0},
  {"mul hi " LONG_INTEGER, OP(multiply), 8, 0, 0},
  {"mul wide " SHORT_INTEGER, OP(multiply_wide), 1, 0, 0},
  {"mad lo|hi " SHORT_INTEGER, OP(multiply_add), 1, 0, 0},
  {"mad hi sat s32", OP(multiply_add), 5, 0, 0},
  {"mad lo " LONG_INTEGER, OP(multiply_add), 4, 0, 0},
  {"mad hi " LONG_INTEGER, OP(multiply_add), 10, 0, 0},
  {"mad wide " SHORT_INTEGER, OP(multiply_add_wide), 1, 0, 0},
  {"mul24 lo|hi u32|s32", OP(multiply_24), 3, 0, 0},
  {"mad24 lo|hi u32|s32", OP(multiply_add_24), 3, 0, 0},
  {"mad24 hi sat s32", OP(multiply_add_24), 7, 0, 0},
  {"add cc u32|s32|" LONG_INTEGER, SYNTAX(FIRST_ADD), 1, 0, 0},
  {"sub cc u32|s32|" LONG_INTEGER, SYNTAX(FIRST_SUBTRACT), 1, 0, 0},
  {"mad lo|hi cc u32|s32|" LONG_INTEGER, SYNTAX(FIRST_MULTIPLY_ADD), 1, 0, 0},
  {"addc ?cc u32|s32|" LONG_INTEGER, OP(add_with_carry), 1, 0, 0},
  {"subc ?cc u32|s32|" LONG_INTEGER, OP(subtract_with_borrow), 1, 0, 0},
  {"madc lo|hi ?cc u32|s32|" LONG_INTEGER, OP(multiply_add_with_carry), 1, 0, 0},
  {"sad " SHORT_INTEGER "|" LONG_INTEGER, OP(add_distance), 1, 0, 0},
  {"dp4a u32|s32 u32|s32", OP(dot_4), 1, 0, 0},
  {"dp2a lo|hi u32|s32 u32|s32", OP(dot_2), 1, 0, 0},
  {"div " SHORT_INTEGER, OP(divide), 20, 0, 0},
  {"div " LONG_INTEGER, OP(divide), 80, 0, 0},
  {"rem " SHORT_INTEGER, OP(divide_remainder), 20, 0, 0},
  {"rem " LONG_INTEGER, OP(divide_remainder), 80, 0, 0},
  {"abs s16|s32", OP(absolute), 1, 0, 0},
  {"abs s64", OP(absolute), 4, 0, 0},
  {"neg s16|s32", OP(negate), 1, 0, 0},
  {"neg s64", OP(negate), 2, 0, 0},
  EXTREMUM("min", minimum),
  EXTREMUM("max", maximum),

  // Bits.
  BITWISE("and", bit_and),
  BITWISE("or", bit_or),
  BITWISE("xor", bit_xor),
  BITWISE("not", bit_not),
  {"cnot " BITS, OP(logical_not), 2, 0, 0},
  {"lop3 b32", OP(look_up_bits), 1, 0, 0},
  {"shl b16|b32", OP(shift_left), 1, 0, 0},
  {"shl b64", OP(shift_left), 2, 0, 0},
  {"shr b16|b32|" SHORT_INTEGER, OP(shift_right), 1, 0, 0},
  {"shr b64|" LONG_INTEGER, OP(shift_right), 2, 0, 0},
  {"shf l|r wrap|clamp b32", OP(funnel_shift), 1, 0, 0},
  {"popc b32|b64", OP(count_ones), 1, 0, 0},
  {"clz b32|b64", OP(count_leading_zeros), 2, 0, 0},
  {"bfind ?shiftamt u32|s32|" LONG_INTEGER, OP(find_top_bit), 1, 0, 0},
  {"fns b32", OP(find_nth_bit), 40, 0, 0},
  {"brev b32|b64", OP(reverse_bits), 1, 0, 0},
  {"bfe u32|s32|" LONG_INTEGER, OP(extract_field), 2, 0, 0},
  {"bfi b32|b64", OP(insert_field), 2, 0, 0},
  {"bmsk wrap|clamp b32", OP(make_mask), 1, 0, 76},
  {"szext wrap|clamp u32|s32", OP(extend_field), 1, 0, 76},
  {"prmt b32 ?f4e|b4e|rc8|ecl|ecr|rc16", OP(permute_bytes), 1, 0, 0},

  // Floats.
  FLOAT_ARITHMETIC("add", float_add),
  FLOAT_ARITHMETIC("sub", float_subtract),
  FLOAT_ARITHMETIC("mul", float_multiply),
  {"fma " ROUNDING " ?ftz ?sat f32", OP(float_multiply_add), 1, 0, 0},
  {"mad " ROUNDING " ?ftz ?sat f32", OP(float_multiply_add), 1, 0, 0},
  {"fma " ROUNDING " f64", OP(float_multiply_add), 2, 0, 0},
  {"mad " ROUNDING " f64", OP(float_multiply_add), 2, 0, 0},
  {"fma " ROUNDING " ?ftz f32x2", OP(float_multiply_add_pair), 1, 100, 86},
  {"fma rn ?ftz ?sat|relu f16", OP(float_multiply_add), 1, 0, 0},
  {"fma rn ?ftz ?sat|relu f16x2", OP(float_multiply_add_pair), 1, 0, 0},
  {"fma rn ?relu bf16", OP(float_multiply_add), 1, 80, 70},
  {"fma rn ?relu bf16x2", OP(float_multiply_add_pair), 1, 80, 70},
  {"add ?" ROUNDING " ?sat f32 f16|bf16", SYNTAX(MIXED_ADD), 1, 100, 86},
  {"sub ?" ROUNDING " ?sat f32 f16|bf16", SYNTAX(MIXED_SUBTRACT), 1, 100, 86},
  {"fma " ROUNDING " ?sat f32 f16|bf16", SYNTAX(MIXED_MULTIPLY_ADD), 1, 100, 86},
  {"div " ROUNDING " ?ftz f32", OP(float_divide), 10, 0, 0},
  {"div " ROUNDING " f64", OP(float_divide), 30, 0, 0},
  {"rcp " ROUNDING " ?ftz f32", OP(float_reciprocal), 8, 0, 0},
  {"rcp " ROUNDING " f64", OP(float_reciprocal), 20, 0, 0},
  {"sqrt " ROUNDING " ?ftz f32", OP(float_root), 8, 0, 0},
  {"sqrt " ROUNDING " f64", OP(float_root), 30, 0, 0},
  FLOAT_SIGN("abs", float_absolute, 65),
  FLOAT_SIGN("neg", float_negate, 0),
  {"copysign f32|f64", OP(float_copy_sign), 1, 0, 0},
  {"testp finite|infinite|number|notanumber|normal|subnormal f32|f64", OP(float_classify), 2, 0, 0},
  {"div full ?ftz f32", OP(approximate_divide), 6, 0, 0},
  {"div approx ?ftz f32", OP(approximate_divide), 3, 0, 0},
  {"rcp approx ?ftz f32", OP(approximate_reciprocal), 2, 0, 0},
  {"rcp approx ftz f64", OP(approximate_reciprocal), 2, 0, 0},
  {"sqrt approx ?ftz f32", OP(approximate_root), 2, 0, 0},
  {"rsqrt approx ?ftz f32", OP(approximate_reciprocal_root), 2, 0, 0},
  {"rsqrt approx ftz f64", OP(approximate_reciprocal_root), 2, 0, 0},
  {"rsqrt approx f64", OP(approximate_reciprocal_root), 16, 0, 0},
  {"sin approx ?ftz f32", OP(approximate_sine), 3, 0, 0},
  {"cos approx ?ftz f32", OP(approximate_cosine), 3, 0, 0},
  {"lg2 approx ?ftz f32", OP(approximate_log2), 2, 0, 0},
  {"ex2 approx ?ftz f32", OP(approximate_exp2), 2, 0, 0},
  {"ex2 approx f16", OP(approximate_exp2), 2, 0, 70},
  {"ex2 approx f16x2", OP(approximate_exp2_pair), 4, 0, 70},
  {"ex2 approx ftz bf16", OP(approximate_exp2), 2, 90, 78},
  {"ex2 approx ftz bf16x2", OP(approximate_exp2_pair), 4, 90, 78},
  {"tanh approx f32|f16", OP(approximate_tanh), 2, 0, 70},
  {"tanh approx f16x2", OP(approximate_tanh_pair), 4, 0, 70},
  {"tanh approx bf16", OP(approximate_tanh), 2, 90, 78},
  {"tanh approx bf16x2", OP(approximate_tanh_pair), 4, 90, 78},

  // Comparing and choosing.
  {"setp eq|ne" COMBINED "b16|b32", SYNTAX(COMPARE), 1, 0, 0},
  {"setp eq|ne" COMBINED "b64", SYNTAX(COMPARE), 2, 0, 0},
  {"setp " ORDERED COMBINED "s16|s32", SYNTAX(COMPARE), 1, 0, 0},
  {"setp " ORDERED COMBINED "s64", SYNTAX(COMPARE), 2, 0, 0},
  {"setp " UNSIGNED_ORDER COMBINED "u16|u32", SYNTAX(COMPARE), 1, 0, 0},
  {"setp " UNSIGNED_ORDER COMBINED "u64", SYNTAX(COMPARE), 2, 0, 0},
  {"setp " FLOAT_ORDER COMBINED "?ftz f32|f16|f16x2", SYNTAX(COMPARE), 1, 0, 0},
  {"setp " FLOAT_ORDER COMBINED "f64", SYNTAX(COMPARE), 2, 0, 0},
  {"setp " FLOAT_ORDER COMBINED "bf16|bf16x2", SYNTAX(COMPARE), 1, 90, 78},
  {"set " UNSIGNED_ORDER COMBINED "u32|s32|f32|f16 " BITS "|" SHORT_INTEGER "|" LONG_INTEGER,
   OP(compare_to_value), 2, 0, 0},
  {"set " FLOAT_ORDER COMBINED "?ftz u32|s32|f32|f16 f32|f64", OP(compare_to_value), 1, 0, 0},
  {"set " FLOAT_ORDER COMBINED "?ftz " SHORT_INTEGER "|f16 f16", OP(compare_to_value), 1, 0, 0},
  {"set " FLOAT_ORDER COMBINED "?ftz u32|s32|f16x2 f16x2", OP(compare_to_value), 1, 0, 0},
  {"set " FLOAT_ORDER COMBINED SHORT_INTEGER "|bf16 bf16", OP(compare_to_value), 1, 90, 78},
  {"set " FLOAT_ORDER COMBINED "u32|s32|bf16x2 bf16x2", OP(compare_to_value), 1, 90, 78},
  {"selp b16|b32|f32|" SHORT_INTEGER, OP(choose), 1, 0, 0},
  {"selp b64|f64|" LONG_INTEGER, OP(choose), 2, 0, 0},
  {"slct ?ftz " BITS "|f32|f64|" SHORT_INTEGER "|" LONG_INTEGER " s32|f32", OP(choose_by_sign), 2, 0, 0},

  // Moving and converting. Register allocation removes most moves.
  {"mov pred|" BITS "|b128|f32|f64|" SHORT_INTEGER "|" LONG_INTEGER, SYNTAX(MOVE), 0, 0, 0},
  {"cvt ?sat " ANY_INTEGER " " ANY_INTEGER, OP(convert), 1, 0, 0},
  {"cvt " TO_INTEGER " ?ftz ?sat " ANY_INTEGER " f32", OP(convert), 2, 0, 0},
  {"cvt " TO_INTEGER " ?sat " ANY_INTEGER " f16|f64", OP(convert), 2, 0, 0},
  {"cvt " TO_INTEGER " ?sat " SHORT_INTEGER "|" LONG_INTEGER " bf16", OP(convert), 2, 90, 78},
  {"cvt " ROUNDING " ?ftz ?sat f32 " ANY_INTEGER, OP(convert), 2, 0, 0},
  {"cvt " ROUNDING " ?sat f16|f64 " ANY_INTEGER, OP(convert), 2, 0, 0},
  {"cvt " ROUNDING " bf16 " SHORT_INTEGER "|" LONG_INTEGER, OP(convert), 2, 90, 78},
  {"cvt ?" TO_INTEGER " ?ftz ?sat f32 f32", OP(convert), 1, 0, 0},
  {"cvt ?" TO_INTEGER " ?sat f64 f64", OP(convert), 2, 0, 0},
  {"cvt ?" TO_INTEGER " ?sat f16 f16", OP(convert), 2, 0, 0},
  {"cvt ?" TO_INTEGER " bf16 bf16", OP(convert), 2, 90, 78},
  {"cvt ?ftz ?sat f32 f16", OP(convert), 1, 0, 0},
  {"cvt ?sat f64 f16", OP(convert), 2, 0, 0},
  {"cvt ?ftz ?sat f64 f32", OP(convert), 2, 0, 0},
  {"cvt f32 bf16", OP(convert), 1, 80, 71},
  {"cvt ftz f32 bf16", OP(convert), 2, 90, 78},
  {"cvt f64 bf16", OP(convert), 2, 90, 78},
  {"cvt ?" ROUNDING " f16 bf16", OP(convert), 2, 90, 78},
  {"cvt ?" ROUNDING " bf16 f16", OP(convert), 2, 90, 78},
  {"cvt " ROUNDING " ?ftz ?sat f16 f32", OP(convert), 1, 0, 0},
  {"cvt " ROUNDING " ?ftz ?sat f32 f64", OP(convert), 2, 0, 0},
  {"cvt " ROUNDING " ?sat f16 f64", OP(convert), 2, 0, 0},
  {"cvt rn|rz ?relu f16|bf16 f32", OP(convert), 1, 80, 70},
  {"cvt rn|rz ?relu satfinite f16|bf16 f32", OP(convert), 1, 80, 81},
  {"cvt " ROUNDING " ?ftz bf16 f32", OP(convert), 2, 90, 78},
  {"cvt " ROUNDING " bf16 f64", OP(convert), 2, 90, 78},
  {"cvt rn|rz ?relu f16x2|bf16x2 f32", OP(convert_two), 1, 80, 70},
  {"cvt rn|rz ?relu satfinite f16x2|bf16x2 f32", OP(convert_two), 1, 80, 81},
  {"cvt rna tf32 f32", OP(convert), 3, 80, 70},
  {"cvt rna satfinite tf32 f32", OP(convert), 3, 80, 81},
  {"cvt rn|rz ?relu tf32 f32", OP(convert), 1, 90, 78},
  {"cvt rn|rz ?relu satfinite tf32 f32", OP(convert), 1, 100, 86},
  {"cvt rn satfinite ?relu e4m3x2|e5m2x2 f32", OP(convert_two), 1, 89, 78},
  {"cvt rn satfinite ?relu e4m3x2|e5m2x2 f16x2", OP(convert_pair), 1, 89, 78},
  {"cvt rn ?relu f16x2 e4m3x2|e5m2x2", OP(convert_pair), 1, 89, 78},
  {"cvta global|const u64", SYNTAX(TO_GENERIC), 0, 0, 0},
  {"cvta local|" ANY_SHARED " u64", SYNTAX(TO_GENERIC), 1, 0, 0},
  {"cvta param|param::entry u64", SYNTAX(TO_GENERIC), 1, 0, 77},
  {"cvta to global|const u64", SYNTAX(FROM_GENERIC), 0, 0, 0},
  {"cvta to local|" ANY_SHARED " u64", SYNTAX(FROM_GENERIC), 1, 0, 0},
  {"cvta to param|param::entry u64", SYNTAX(FROM_GENERIC), 1, 0, 77},
  {"isspacep global|local|param|" ANY_SHARED, OP(is_in_space), 1, 0, 0},
  {"mapa shared::cluster u32|u64", SYNTAX(MAP_SHARED), 1, 90, 78},
  {"mapa u64", SYNTAX(MAP_SHARED), 2, 90, 78},
  {"getctarank ?shared::cluster u32|u64", SYNTAX(RANK_OF_SHARED), 1, 90, 78},

  // Memory. Machine instructions take parameters as operands, with no load.
  {"ld ?weak param|param::entry|param::func" DATA, SYNTAX(LOAD), 0, 0, 0},
  {"ld ?weak local|const|" ANY_SHARED " ?ca|cg|cs|lu|cv" DATA, SYNTAX(LOAD), 1, 0, 0},
  {"ld ?weak ?global ?ca|cg|cs|lu|cv|" EVICTION POLICY PREFETCH DATA, SYNTAX(LOAD), 1, 0, 0},
  {"ld global nc ?ca|cg|cs|" EVICTION POLICY PREFETCH DATA, SYNTAX(LOAD), 1, 0, 0},
  {"ld volatile" COMMON_SPACE DATA, SYNTAX(LOAD), 1, 0, 0},
  {"ld relaxed|acquire " SCOPE " " ANY_SHARED DATA, SYNTAX(LOAD), 1, 0, 0},
  {"ld relaxed|acquire " SCOPE " ?global ?" EVICTION POLICY PREFETCH DATA, SYNTAX(LOAD), 1, 0, 0},
  {"ldu ?global" DATA, SYNTAX(LOAD), 1, 0, 0},
  {"st ?weak param|param::func" DATA, SYNTAX(STORE), 0, 0, 0},
  {"st ?weak local|" ANY_SHARED " ?wb|cg|cs|wt" DATA, SYNTAX(STORE), 1, 0, 0},
  {"st ?weak ?global ?wb|cg|cs|wt|" EVICTION POLICY DATA, SYNTAX(STORE), 1, 0, 0},
  {"st volatile" COMMON_SPACE DATA, SYNTAX(STORE), 1, 0, 0},
  {"st relaxed|release " SCOPE " " ANY_SHARED DATA, SYNTAX(STORE), 1, 0, 0},
  {"st relaxed|release " SCOPE " ?global ?" EVICTION POLICY DATA, SYNTAX(STORE), 1, 0, 0},
  UPDATES(ATOM, ATOMIC),
  UPDATES(RED, REDUCTION),
  {ATOM COMMON_SPACE "exch b32|b64", SYNTAX(ATOMIC), 1, 0, 0},
  {ATOM COMMON_SPACE "cas " BITS, SYNTAX(ATOMIC), 1, 0, 0},
  {ATOM COMMON_SPACE "exch|cas b128", SYNTAX(ATOMIC), 1, 90, 83},
  {"fence ?sc|acq_rel " SCOPE, SYNTAX(FENCE), 4, 0, 0},
  {"fence acquire|release " SCOPE, SYNTAX(FENCE), 4, 90, 86},
  {"fence acquire sync_restrict::shared::cluster cluster", SYNTAX(FENCE), 1, 90, 86},
  {"fence release sync_restrict::shared::cta cluster", SYNTAX(FENCE), 1, 90, 86},
  {"membar cta|gl|sys", SYNTAX(FENCE), 4, 0, 0},
  {"cp async ca|cg " SHARED " global" POLICY PREFETCH, SYNTAX(ASYNC_COPY), 1, 80, 70},
  {"cp async commit_group", SYNTAX(ASYNC_COMMIT), 1, 80, 70},
  {"cp async wait_group", SYNTAX(ASYNC_WAIT), 1, 80, 70},
  {"cp async wait_all", SYNTAX(ASYNC_WAIT_ALL), 2, 80, 70},
  {"prefetch ?global|local L1|L2|L2::evict_last|L2::evict_normal", SYNTAX(HINT), 1, 0, 0},
  {"prefetch ?const|param|global tensormap", SYNTAX(HINT), 1, 90, 80},
  {"prefetchu L1", SYNTAX(HINT), 1, 0, 0},
  {"createpolicy fractional L2::evict_last|L2::evict_normal|L2::evict_first|L2::evict_unchanged"
   " ?L2::evict_first|L2::evict_unchanged b64", SYNTAX(HINT), 1, 80, 74},

  // Threads together.
  {"bar warp sync", SYNTAX(WARP_BARRIER), 1, 0, 0},
  {"bar ?cta sync|arrive", SYNTAX(BARRIER), 1, 0, 0},
  {"bar ?cta red popc u32", SYNTAX(BARRIER), 2, 0, 0},
  {"bar ?cta red and|or pred", SYNTAX(BARRIER), 2, 0, 0},
  {"barrier ?cta sync|arrive ?aligned", SYNTAX(BARRIER), 1, 0, 0},
  {"barrier ?cta red popc ?aligned u32", SYNTAX(BARRIER), 2, 0, 0},
  {"barrier ?cta red and|or ?aligned pred", SYNTAX(BARRIER), 2, 0, 0},
  {"barrier cluster arrive ?release|relaxed ?aligned", SYNTAX(CLUSTER_BARRIER), 1, 90, 78},
  {"barrier cluster wait ?acquire ?aligned", SYNTAX(CLUSTER_BARRIER), 1, 90, 78},
  {"elect sync", SYNTAX(ELECT), 1, 90, 80},
  {"shfl sync up|down|bfly|idx b32", SYNTAX(SHUFFLE), 1, 0, 0},
  {"vote sync all|any|uni pred", SYNTAX(VOTE), 1, 0, 0},
  {"vote sync ballot b32", SYNTAX(VOTE), 1, 0, 0},
  {"match any|all sync b32|b64", SYNTAX(MATCH), 2, 0, 0},
  {"redux sync add|min|max u32|s32", SYNTAX(REDUCE), 2, 80, 70},
  {"redux sync and|or|xor b32", SYNTAX(REDUCE), 2, 80, 70},
  {"activemask b32", SYNTAX(ACTIVE_MASK), 1, 0, 0},
  {"ldmatrix sync aligned m8n8 x1|x2|x4 ?trans ?" SHARED " b16", SYNTAX(LOAD_MATRIX), 1, 0, 65},
  {"stmatrix sync aligned m8n8 x1|x2|x4 ?trans ?" SHARED " b16", SYNTAX(STORE_MATRIX), 1, 90, 78},
  {"movmatrix sync aligned m8n8 trans b16", SYNTAX(MOVE_MATRIX), 1, 0, 78},
  {MMA "m16n8k8 f32 f16 f16 f32", SYNTAX(MULTIPLY_MATRIX), 1, 0, 65},
  {MMA "m16n8k8 f16 f16 f16 f16", SYNTAX(MULTIPLY_MATRIX), 1, 0, 65},
  {MMA "m16n8k16 f32 f16 f16 f32", SYNTAX(MULTIPLY_MATRIX), 1, 80, 70},
  {MMA "m16n8k16 f16 f16 f16 f16", SYNTAX(MULTIPLY_MATRIX), 1, 80, 70},
  {MMA "m16n8k8|m16n8k16 f32 bf16 bf16 f32", SYNTAX(MULTIPLY_MATRIX), 1, 80, 70},
  {MMA "m16n8k4|m16n8k8 f32 tf32 tf32 f32", SYNTAX(MULTIPLY_MATRIX), 1, 80, 70},
  {MMA "m16n8k32 f32 e4m3|e5m2 e4m3|e5m2 f32", SYNTAX(MULTIPLY_MATRIX), 1, 89, 84},
  {MMA "m8n8k16 ?satfinite s32 s8|u8 s8|u8 s32", SYNTAX(MULTIPLY_MATRIX), 1, 0, 65},
  {MMA "m16n8k16|m16n8k32 ?satfinite s32 s8|u8 s8|u8 s32", SYNTAX(MULTIPLY_MATRIX), 1, 80, 70},
  {MMA "m8n8k4 ?rn f64 f64 f64 f64", SYNTAX(MULTIPLY_MATRIX), 1, 80, 70},
  {MMA "m16n8k4|m16n8k8|m16n8k16 ?rn f64 f64 f64 f64", SYNTAX(MULTIPLY_MATRIX), 1, 90, 78},

  // Asynchronous work.
  {"mbarrier init|inval ?" SHARED " b64", SYNTAX(MBARRIER), 1, 80, 70},
  {"mbarrier expect_tx|complete_tx ?relaxed ?cta|cluster ?" ANY_SHARED " b64", SYNTAX(MBARRIER), 1, 90, 80},
  {ARRIVE " ?release b64", SYNTAX(MBARRIER), 1, 80, 70},
  {ARRIVE " relaxed b64", SYNTAX(MBARRIER), 1, 90, 86},
  {WAIT " ?acquire b64", SYNTAX(MBARRIER), 1, 80, 70},
  {WAIT " relaxed b64", SYNTAX(MBARRIER), 1, 90, 86},
  {"cp async mbarrier arrive ?noinc ?" SHARED " b64", SYNTAX(MBARRIER_COPIES), 1, 80, 70},
  {"fence mbarrier_init release cluster", SYNTAX(MBARRIER_FENCE), 1, 90, 80},
  {"fence proxy async ?global|shared::cta|shared::cluster", SYNTAX(PROXY_FENCE), 2, 90, 80},
  {"fence proxy tensormap::generic acquire|release " SCOPE, SYNTAX(HINT), 2, 90, 83},
  {"st async ?weak ?shared::cluster" COMPLETES "?v2|v4 b32|b64|u32|s32|f32|f64|" LONG_INTEGER,
   SYNTAX(SIGNALLING_ACCESS), 1, 90, 81},
  {"red async relaxed cluster ?shared::cluster" COMPLETES "and|or|xor|add|inc|dec|min|max b32|u32|s32|u64",
   SYNTAX(SIGNALLING_ACCESS), 1, 90, 81},
  {"cp async bulk shared::cluster global" COMPLETES "?multicast::cluster" POLICY, SYNTAX(BULK_LOAD), 2, 90, 80},
  {"cp async bulk shared::cta global" COMPLETES POLICY, SYNTAX(BULK_LOAD), 2, 90, 86},
  {"cp async bulk" TENSOR "shared::cluster global ?tile|im2col" COMPLETES "?multicast::cluster" POLICY,
   SYNTAX(BULK_LOAD), 4, 90, 80},
  {"cp async bulk" TENSOR "shared::cta global ?tile|im2col" COMPLETES POLICY, SYNTAX(BULK_LOAD), 4, 90, 86},
  {"cp async bulk shared::cluster shared::cta" COMPLETES, SYNTAX(BULK_FORWARD), 2, 90, 80},
  {"cp async bulk global shared::cta bulk_group" POLICY, SYNTAX(BULK_STORE), 2, 90, 80},
  {"cp async bulk" TENSOR "global shared::cta ?tile|im2col_no_offs bulk_group" POLICY, SYNTAX(BULK_STORE), 4, 90, 80},
  {BULK_REDUCE "and|or|xor|add|inc|dec|min|max ?noftz b32|b64|u32|s32|f16|bf16|f32|f64|" LONG_INTEGER,
   SYNTAX(BULK_STORE), 2, 90, 80},
  {BULK_REDUCE TENSOR "and|or|xor|add|inc|dec|min|max ?tile|im2col_no_offs", SYNTAX(BULK_STORE), 4, 90, 80},
  {"cp async bulk commit_group", SYNTAX(BULK_COMMIT), 1, 90, 80},
  {"cp async bulk wait_group ?read", SYNTAX(BULK_WAIT), 1, 90, 80},
  {"cp async bulk prefetch L2 global" POLICY, SYNTAX(HINT), 2, 90, 80},
  {"cp async bulk prefetch" TENSOR "L2 global ?tile|im2col" POLICY, SYNTAX(HINT), 4, 90, 80},
  {"setmaxnreg inc|dec sync aligned u32", SYNTAX(SET_REGISTERS), 1, 90, 80},
  {WGMMA "m64nNk16 f16|f32 f16 f16", SYNTAX(WGMMA), 1, 90, 80},
  {WGMMA "m64nNk16 f32 bf16 bf16", SYNTAX(WGMMA), 1, 90, 80},
  {WGMMA "m64nNk8 f32 tf32 tf32", SYNTAX(WGMMA), 1, 90, 80},
  {WGMMA "m64nNk32 f16|f32 e4m3|e5m2 e4m3|e5m2", SYNTAX(WGMMA), 1, 90, 80},
  {WGMMA "m64nNk32 ?satfinite s32 s8 s8", SYNTAX(WGMMA), 1, 90, 80},
  {WGMMA "m64nNk32 ?satfinite s32 u8 u8", SYNTAX(WGMMA), 1, 90, 80},
  {WGMMA "m64nNk32 ?satfinite s32 s8|u8 s8|u8", SYNTAX(WGMMA), 1, 90, 84},
  {"wgmma fence sync aligned", SYNTAX(WGMMA_FENCE), 1, 90, 80},
  {"wgmma commit_group sync aligned", SYNTAX(WGMMA_COMMIT), 0, 90, 80},
  {"wgmma wait_group sync aligned", SYNTAX(WGMMA_WAIT), 1, 90, 80},

  // Control.
  {"bra ?uni", SYNTAX(BRANCH), 1, 0, 0},
  {"brx idx ?uni", SYNTAX(BRANCH_INDEXED), 3, 0, 0},
  {"call ?uni", SYNTAX(CALL), 2, 0, 0},
  {"ret ?uni", SYNTAX(RETURN), 1, 0, 0},
  {"exit", SYNTAX(EXIT), 1, 0, 0},
  {"trap", SYNTAX(TRAP), 1, 0, 0},
  {"nanosleep u32", SYNTAX(HINT), 1, 0, 0},
  {"griddepcontrol wait", SYNTAX(AWAIT_GRID), 1, 90, 78},
  {"griddepcontrol launch_dependents", SYNTAX(HINT), 1, 90, 78},
};
// clang-format on

const int xg_sim_pattern_count = XG_LENGTH(xg_sim_patterns);
