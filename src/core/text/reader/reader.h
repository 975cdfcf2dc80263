// What the parts of the parser share. Each reads one kind of phrase at the scanner's cursor, and
// after a failure returns something harmless (see scanner.h).
#ifndef XG_CORE_TEXT_READER_READER_H
#define XG_CORE_TEXT_READER_READER_H

#include "core/base/map.h"
#include "core/base/random.h"
#include "core/ir/sharding.h"
#include "core/text/parser.h"
#include "core/text/reader/source.h"
#include "core/text/schema.h"

// A computation by name, which may be called before it is defined.
typedef struct {
  xg_computation *computation;
  const char *first_mention;
  bool is_defined;
} xg_named_computation;

// The computation being read.
typedef struct {
  xg_computation *computation;
  bool is_braced;
  xg_arena scratch;
  xg_map names;  // To instructions. One that is not yet defined has a stand-in.
  XG_VECTOR(struct xg_stand_in *) stand_ins;
} xg_scope;

typedef struct {
  xg_scanner *scanner;
  xg_source_position position;
  xg_parse_options options;
  xg_module *module;
  xg_arena *arena;   // The module's.
  xg_arena scratch;  // For the rest of this structure.
  xg_map opcodes, types, shapes, computation_names;
  XG_VECTOR(xg_named_computation *) computations;
  xg_scope *scope;
  // Items of the unfinished lists, innermost last.
  xg_shape_vector shape_stack;
  xg_instruction_vector operand_stack;
  int nesting;  // Of instructions and computations written inside others.
  int64_t instruction_count;
  bool saw_tiles;  // In the layout of a matrix.
  xg_random filler;
} xg_reader;

#define XG_READ_INVALID(reader, where, ...) \
  xg_scan_reject((reader)->scanner, where, xg_invalid(__VA_ARGS__))
#define XG_READ_UNSUPPORTED(reader, where, ...) \
  xg_scan_reject((reader)->scanner, where, xg_unsupported(__VA_ARGS__))

static inline bool xg_read_failed(const xg_reader *reader) { return reader->scanner->error; }

// shapes.c. Equal shapes, layouts included, are one object.
bool xg_at_shape(const xg_reader *reader);
const xg_shape *xg_read_shape(xg_reader *reader);
int xg_count_leaves(const xg_shape *shape);  // Its arrays and tokens.
// Reads an index such as {1,0}, and returns how many arrays come before it in the shape.
int xg_read_shape_index(xg_reader *reader, const xg_shape *shape, const xg_shape **out_part);

// constants.c. Appends a constant, or a tuple of them.
xg_instruction *xg_read_constant(xg_reader *reader, const xg_shape *shape);

// attributes.c. Reads all that follow an instruction's operands.
void xg_read_attributes(xg_reader *reader, const char *where, xg_instruction *instruction,
                        xg_attribute_values *values);

// devices.c
const xg_sharding *xg_read_sharding(xg_reader *reader);
const xg_device_array *xg_read_groups(xg_reader *reader);
xg_list xg_read_pairs(xg_reader *reader);

// geometry.c
void xg_read_slice(xg_reader *reader, xg_attribute_values *values);
void xg_read_padding(xg_reader *reader, xg_attribute_values *values);
void xg_read_window(xg_reader *reader, xg_attribute_values *values);
void xg_read_labels(xg_reader *reader, xg_attribute_values *values);

// operations.c. What a word in an opcode's place means.
typedef enum { XG_PHASE_WHOLE, XG_PHASE_START, XG_PHASE_UPDATE, XG_PHASE_DONE } xg_async_phase;
typedef struct {
  xg_opcode opcode;
  xg_async_phase phase;
} xg_operation;
xg_operation xg_find_operation(xg_reader *reader, xg_span word);
void xg_refuse_dynamic_shapes(xg_reader *reader, const char *where);

// instructions.c. Reads what follows "name =", and appends it.
xg_instruction *xg_read_instruction(xg_reader *reader, const char *where, xg_span name);

// computations.c
xg_instruction *xg_find_operand(xg_reader *reader, xg_span name, const xg_shape *stated_shape);
xg_computation *xg_read_callee(xg_reader *reader);  // A name, or a body in braces.
xg_computation *xg_read_computation(xg_reader *reader);
xg_computation *xg_read_bare_instructions(xg_reader *reader);  // Up to the end of the text.
bool xg_enter_nesting(xg_reader *reader);  // Fails past the limit. Leave by decrementing.

// limits.c
enum { XG_MAX_INSTRUCTIONS = 5000000 };
xg_status xg_too_many_instructions(void);
void xg_check_line_count(xg_scanner *scanner);
void xg_count_instruction(xg_reader *reader, const char *where);
// Refuses recursion, and calls that nest too deeply or would inline to too many instructions.
xg_status xg_check_calls(const xg_module *module, const xg_instruction **out_culprit);

#endif
