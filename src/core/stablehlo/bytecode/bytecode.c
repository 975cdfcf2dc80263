// The container of MLIR bytecode: a header, sections that hold tables, and a tree of operations
// that refer to those by index. Values are numbered within each isolated operation; a region
// reserves the numbers for its own values before the regions inside it take theirs.
#include "core/stablehlo/bytecode/bytecode.h"

#include "core/stablehlo/bytecode/decoder.h"
#include "core/text/reader/reader.h"

enum { BYTECODE_VERSION = 6, NEWEST_MAJOR = 1, NEWEST_MINOR = 25 };

typedef enum {
  SECTION_STRINGS,
  SECTION_DIALECTS,
  SECTION_ENTRIES,  // Attributes and types.
  SECTION_ENTRY_SIZES,
  SECTION_OPERATIONS,
  SECTION_PROPERTIES = 8,
  SECTION_COUNT,
} section_id;

enum {
  HAS_ATTRIBUTES = 1 << 0,
  HAS_RESULTS = 1 << 1,
  HAS_OPERANDS = 1 << 2,
  HAS_SUCCESSORS = 1 << 3,
  HAS_REGIONS = 1 << 4,
  HAS_USE_ORDERS = 1 << 5,
  HAS_PROPERTIES = 1 << 6,
};

typedef struct {
  xg_decoder decoder;
  XG_VECTOR(const char *) dialects;
  XG_VECTOR(xg_operation_kind) kinds;
  XG_VECTOR(xg_span) properties;
  xg_mlir_value_vector values;  // By number, and NULL until defined.
  int first_value;              // Where the innermost isolated operation's numbers start.
  size_t unreserved;            // Each value takes a byte, so the file's size bounds their number.
  int64_t operation_count;
} bytecode_reader;

// The numbers that a region has reserved and not used yet.
typedef struct {
  int next, end;
} reservation;

bool xg_is_mlir_bytecode(xg_span bytes) {
  return bytes.length >= 4 && memcmp(bytes.start, "ML\xefR", 4) == 0;
}

static xg_status check_producer(const char *producer) {
  static const char prefix[] = "StableHLO_v";
  if (strncmp(producer, prefix, strlen(prefix)) != 0)
    return xg_unsupported(
        "this MLIR bytecode is not a portable artifact of StableHLO. Use the module's text, or "
        "jax.export's mlir_module_serialized (see docs/getting-hlo.md)");
  const char *version = producer + strlen(prefix);
  char *rest = NULL;
  long major = strtol(version, &rest, 10), minor = *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
  if (major < NEWEST_MAJOR || (major == NEWEST_MAJOR && minor <= NEWEST_MINOR)) return XG_OK;
  return xg_unsupported(
      "StableHLO %ld.%ld is newer than %d.%d, the newest that this release reads. Serialize the "
      "module for that version, use its text, or upgrade xla-gpu",
      major, minor, NEWEST_MAJOR, NEWEST_MINOR);
}

static void read_header(xg_cursor *cursor) {
  xg_decode_bytes(cursor, 4);
  uint64_t version = xg_decode_unsigned(cursor);
  const char *producer = cursor->at;
  while (xg_decode_byte(cursor) != 0) continue;
  if (!cursor->decoder->error) xg_decode_fail(cursor, check_producer(producer));
  if (version != BYTECODE_VERSION)
    xg_decode_fail(cursor, xg_unsupported("MLIR bytecode of version %llu is not supported, only "
                                          "that of version %d, which StableHLO 0.15 began to use",
                                          (unsigned long long)version, BYTECODE_VERSION));
}

static xg_span read_section(xg_cursor *cursor, int *out_id) {
  enum { IS_ALIGNED = 0x80 };
  uint8_t id = xg_decode_byte(cursor);
  uint64_t size = xg_decode_unsigned(cursor);
  uint64_t alignment = id & IS_ALIGNED ? xg_decode_unsigned(cursor) : 0;
  uint64_t excess = alignment ? (uint64_t)(cursor->at - cursor->decoder->start) % alignment : 0;
  if (excess) xg_decode_bytes(cursor, alignment - excess);
  *out_id = id & ~IS_ALIGNED;
  return xg_decode_bytes(cursor, size);
}

// The sizes come first, in reverse order. Each counts a final NUL.
static void read_strings(xg_cursor cursor) {
  xg_decoder *decoder = cursor.decoder;
  int count = xg_decode_count(&cursor);
  xg_span *strings = XG_NEW_ARRAY(decoder->arena, xg_span, count);
  for (int i = count - 1; i >= 0; i--) strings[i].length = xg_decode_unsigned(&cursor);
  for (int i = 0; i < count; i++) {
    xg_span bytes = xg_decode_bytes(&cursor, strings[i].length);
    bytes.length -= bytes.length > 0;
    strings[i] = (xg_span){xg_span_copy(decoder->arena, bytes), bytes.length};
  }
  decoder->strings.items = strings;
  decoder->strings.count = count;
}

static const char *read_dialect(const bytecode_reader *reader, xg_cursor *cursor) {
  uint64_t index = xg_decode_unsigned(cursor);
  return xg_check_index(cursor, index, reader->dialects.count) ? reader->dialects.items[index] : "";
}

static void read_dialects(bytecode_reader *reader, xg_cursor cursor) {
  xg_arena *arena = reader->decoder.arena;
  bool flag;
  for (int left = xg_decode_count(&cursor); left > 0; left--) {
    XG_PUSH(arena, &reader->dialects,
            xg_string_at(&cursor, xg_decode_flagged(&cursor, &flag)).start);
    if (flag) read_section(&cursor, &(int){0});  // The dialect's own version.
  }
  xg_decode_unsigned(&cursor);
  while (xg_decode_has_more(&cursor)) {
    const char *dialect = read_dialect(reader, &cursor);
    for (int left = xg_decode_count(&cursor); left > 0 && !reader->decoder.error; left--) {
      const char *name = xg_string_at(&cursor, xg_decode_flagged(&cursor, &flag)).start;
      XG_PUSH(arena, &reader->kinds, xg_find_operation_kind(arena, dialect, name));
    }
  }
}

// Attributes and then types, in runs of one dialect.
static void read_entries(bytecode_reader *reader, xg_cursor sizes, xg_cursor entries) {
  xg_decoder *decoder = &reader->decoder;
  int attribute_count = xg_decode_count(&sizes);
  xg_decode_unsigned(&sizes);
  while (xg_decode_has_more(&sizes)) {
    const char *dialect = read_dialect(reader, &sizes);
    for (int left = xg_decode_count(&sizes); left > 0; left--) {
      bool is_encoded;
      xg_span bytes = xg_decode_bytes(&entries, xg_decode_flagged(&sizes, &is_encoded));
      xg_encoded_vector *table =
          decoder->attributes.count < attribute_count ? &decoder->attributes : &decoder->types;
      XG_PUSH(decoder->arena, table, (xg_encoded){dialect, bytes, !is_encoded, NULL});
    }
  }
}

static void read_property_table(bytecode_reader *reader, xg_cursor cursor) {
  for (int left = xg_decode_has_more(&cursor) ? xg_decode_count(&cursor) : 0; left > 0; left--)
    XG_PUSH(reader->decoder.arena, &reader->properties, xg_decode_blob(&cursor));
}

// The order of each value's uses means nothing to us.
static void skip_use_orders(xg_cursor *cursor, int value_count) {
  for (int left = value_count > 1 ? xg_decode_count(cursor) : 1; left > 0; left--) {
    if (value_count > 1) xg_decode_unsigned(cursor);
    int count = xg_check_count(cursor, xg_decode_flagged(cursor, &(bool){false}));
    for (int i = 0; i < count; i++) xg_decode_unsigned(cursor);
  }
}

static xg_mlir_value *add_value(xg_arena *arena, xg_mlir_value_vector *values, xg_mlir_type type) {
  xg_mlir_value *value = XG_NEW(arena, xg_mlir_value);
  value->type = type;
  XG_PUSH(arena, values, value);
  return value;
}

static void define(bytecode_reader *reader, xg_cursor *cursor, xg_mlir_value_vector values,
                   reservation *numbers) {
  if (values.count > numbers->end - numbers->next)
    xg_decode_corrupt(cursor, "a region has more values than it declares");
  for (int i = 0; i < values.count && !reader->decoder.error; i++)
    reader->values.items[numbers->next++] = values.items[i];
}

static void read_operands(bytecode_reader *reader, xg_cursor *cursor,
                          xg_mlir_operation *operation) {
  for (int left = xg_decode_count(cursor); left > 0; left--) {
    uint64_t number = xg_decode_unsigned(cursor);
    if (!xg_check_index(cursor, number, reader->values.count - reader->first_value)) return;
    xg_mlir_value *operand = reader->values.items[reader->first_value + (int)number];
    if (!operand) xg_decode_corrupt(cursor, "a value is used before its definition");
    XG_PUSH(reader->decoder.arena, &operation->operands, operand);
  }
}

static void read_attributes(bytecode_reader *reader, xg_cursor *cursor, uint8_t parts,
                            const xg_operation_kind *kind, xg_mlir_attribute *attributes) {
  enum { MOST_ATTRIBUTES = 64 };  // Far more than any has. Operations may share one dictionary.
  const xg_mlir_attribute *named = parts & HAS_ATTRIBUTES ? xg_decode_attribute(cursor) : NULL;
  attributes->kind = XG_MLIR_DICTIONARY;
  if (parts & HAS_PROPERTIES) {
    uint64_t index = xg_decode_unsigned(cursor);
    if (!xg_check_index(cursor, index, reader->properties.count)) return;
    xg_cursor properties = xg_cursor_over(&reader->decoder, reader->properties.items[index]);
    xg_decode_properties(&properties, kind, attributes);
  }
  if (!xg_mlir_is(named, XG_MLIR_DICTIONARY)) return;
  if (named->entries.count > MOST_ATTRIBUTES)
    xg_decode_fail(cursor, xg_unsupported("'%s' exceeds the limit of %d attributes", kind->spelling,
                                          MOST_ATTRIBUTES));
  for (int i = 0; i < named->entries.count && !reader->decoder.error; i++)
    XG_PUSH(reader->decoder.arena, &attributes->entries, named->entries.items[i]);
}

static void read_block(bytecode_reader *reader, xg_cursor *cursor, reservation *numbers,
                       xg_mlir_region *region);

static xg_mlir_region read_region(bytecode_reader *reader, xg_cursor *cursor) {
  xg_mlir_region region = {0};
  uint64_t block_count = xg_decode_unsigned(cursor);
  if (block_count > 1)
    xg_decode_fail(cursor, xg_unsupported("a region of several blocks is not StableHLO"));
  if (block_count == 0 || !xg_decode_enter(cursor)) return region;
  int first = reader->values.count, count = xg_decode_count(cursor);
  if ((size_t)count > reader->unreserved) xg_decode_corrupt(cursor, "there are too many values");
  for (int i = 0; i < count && !reader->decoder.error; i++, reader->unreserved--)
    XG_PUSH(reader->decoder.arena, &reader->values, NULL);
  read_block(reader, cursor, &(reservation){first, reader->values.count}, &region);
  reader->values.count = first;
  reader->decoder.depth--;
  return region;
}

static void read_regions(bytecode_reader *reader, xg_cursor *cursor, xg_mlir_operation *operation) {
  bool is_isolated;
  int count = xg_check_count(cursor, xg_decode_flagged(cursor, &is_isolated));
  int outer_first_value = reader->first_value;
  xg_cursor section;
  if (is_isolated) {
    section = xg_cursor_over(&reader->decoder, read_section(cursor, &(int){0}));
    cursor = &section;
    reader->first_value = reader->values.count;
  }
  for (int i = 0; i < count && !reader->decoder.error; i++)
    XG_PUSH(reader->decoder.arena, &operation->regions, read_region(reader, cursor));
  reader->first_value = outer_first_value;
}

static xg_mlir_operation *read_operation(bytecode_reader *reader, xg_cursor *cursor) {
  xg_arena *arena = reader->decoder.arena;
  xg_mlir_operation *operation = XG_NEW(arena, xg_mlir_operation);
  uint64_t index = xg_decode_unsigned(cursor);
  if (!xg_check_index(cursor, index, reader->kinds.count)) return operation;
  const xg_operation_kind *kind = &reader->kinds.items[index];
  uint8_t parts = xg_decode_byte(cursor);
  operation->name = kind->name;
  operation->spelling = kind->spelling;
  operation->location = xg_decode_location(cursor);
  read_attributes(reader, cursor, parts, kind, &operation->attributes);
  for (int left = parts & HAS_RESULTS ? xg_decode_count(cursor) : 0; left > 0; left--)
    add_value(arena, &operation->results, xg_decode_type(cursor));
  if (parts & HAS_OPERANDS) read_operands(reader, cursor, operation);
  if (parts & HAS_SUCCESSORS)
    xg_decode_fail(cursor, xg_unsupported("the branch '%s' is not StableHLO", kind->spelling));
  if (parts & HAS_USE_ORDERS) skip_use_orders(cursor, operation->results.count);
  if (parts & HAS_REGIONS) read_regions(reader, cursor, operation);
  return operation;
}

static void read_arguments(xg_cursor *cursor, xg_mlir_region *region) {
  for (int left = xg_decode_count(cursor); left > 0; left--) {
    bool has_location;
    xg_mlir_type type = xg_type_at(cursor, xg_decode_flagged(cursor, &has_location));
    xg_mlir_value *argument = add_value(cursor->decoder->arena, &region->arguments, type);
    if (has_location) argument->location = xg_decode_location(cursor);
  }
  if (xg_decode_byte(cursor)) skip_use_orders(cursor, region->arguments.count);
}

static void read_block(bytecode_reader *reader, xg_cursor *cursor, reservation *numbers,
                       xg_mlir_region *region) {
  bool has_arguments;
  int count = xg_check_count(cursor, xg_decode_flagged(cursor, &has_arguments));
  reader->operation_count += count;
  if (reader->operation_count > XG_MAX_INSTRUCTIONS)
    xg_decode_fail(cursor, xg_too_many_instructions());
  if (has_arguments) read_arguments(cursor, region);
  define(reader, cursor, region->arguments, numbers);
  for (int i = 0; i < count && !reader->decoder.error; i++) {
    xg_mlir_operation *operation = read_operation(reader, cursor);
    define(reader, cursor, operation->results, numbers);
    XG_PUSH(reader->decoder.arena, &region->operations, operation);
  }
}

xg_status xg_read_mlir_bytecode(xg_arena *arena, xg_span bytes, xg_mlir_region *out_region) {
  bytecode_reader reader = {.decoder = {.arena = arena, .start = bytes.start},
                            .unreserved = bytes.length};
  xg_cursor file = xg_cursor_over(&reader.decoder, bytes), sections[SECTION_COUNT];
  for (int id = 0; id < SECTION_COUNT; id++)
    sections[id] = (xg_cursor){&reader.decoder, file.end, file.end};
  read_header(&file);
  while (xg_decode_has_more(&file)) {
    int id;
    xg_span section = read_section(&file, &id);
    if (xg_check_index(&file, (uint64_t)id, SECTION_COUNT))
      sections[id] = xg_cursor_over(&reader.decoder, section);
  }
  read_strings(sections[SECTION_STRINGS]);
  read_dialects(&reader, sections[SECTION_DIALECTS]);
  read_entries(&reader, sections[SECTION_ENTRY_SIZES], sections[SECTION_ENTRIES]);
  read_property_table(&reader, sections[SECTION_PROPERTIES]);
  *out_region = (xg_mlir_region){0};
  read_block(&reader, &sections[SECTION_OPERATIONS], &(reservation){0, 0}, out_region);
  return reader.decoder.error;
}
