// Sort and top-k, as one stable merge sort of rows. A top-k keeps only the head of every run.
//
// Where the order is simply that of the first field, records may become integer *words*, which a
// network sorts without bank conflicts. Otherwise the records themselves are merged.
//
// A block sorts a *tile* in shared memory. Longer rows take several *stages* within the one launch:
// blocks draw tickets, stage by stage, and wait until their row's previous stage is complete.
#ifndef XG_GPU_KERNELS_SORT_SORT_H
#define XG_GPU_KERNELS_SORT_SORT_H

#include "gpu/kernels/analysis/family.h"
#include "gpu/kernels/elemental/elemental.h"
#include "gpu/kernels/scalar/record.h"

void xg_simplify_comparator(xg_computation *comparator);

enum {
  XG_MOST_SORT_STAGES = 64,  // Each at least doubles the length that is sorted.
  // In one thread. Guesses that fit the 64 registers of a thread in the largest block.
  XG_MOST_RECORDS_HELD = 11,
  XG_MOST_WORDS_HELD = 32,
};

// An order by the first field alone.
typedef struct {
  bool descends;
  bool has_classes;  // Of floats: the zeros are equal, and so are all NaNs.
  bool nans_lead;    // That class comes first, not last.
} xg_key_order;

// False if the sort or top-k has some other order.
bool xg_find_key_order(const xg_instruction *hero, xg_key_order *out_order);

typedef struct {
  const xg_instruction *hero;
  xg_record_type type;  // For a top-k: an integer that orders as the value does, and its position.
  xg_key_order order;   // Of a top-k, or of words.
  bool uses_words;
  xg_record_type word;
  int64_t rows, length, kept;
  int threads;
  int items;      // For each thread. A power of two of words; records are odd, for the banks' sake.
  int span;       // Threads for each row's tile.
  int kept_span;  // How many threads' records a merged run is cut down to.
  // Later stages sort the heads of the previous one's tiles, packed together. Otherwise they merge
  // pairs of runs that span several tiles.
  bool collects;
  bool filters;          // Records that cannot be among the kept ones are dropped first.
  bool borrows_results;  // Area one is the results' own memory.
  int stage_count;
  int64_t stage_lengths[XG_MOST_SORT_STAGES];  // Of a row, as each stage reads it.
} xg_sort_config;

static inline int64_t xg_sort_tile_length(const xg_sort_config *config) {
  return (int64_t)config->span * config->items;
}
// How much of a sorted tile the next stage gets.
static inline int64_t xg_sort_head_length(const xg_sort_config *config) {
  return config->collects ? config->kept : xg_sort_tile_length(config);
}
static inline int64_t xg_sort_stage_tiles(const xg_sort_config *config, int stage) {
  return xg_ceil_divide(config->stage_lengths[stage], xg_sort_tile_length(config));
}
// Stages write to two areas in turn, and the last stage reads area zero. A row takes this many
// records in each.
static inline int64_t xg_sort_area_length(const xg_sort_config *config, int area) {
  int first_reader = 1 + (config->stage_count + area) % 2;
  return first_reader < config->stage_count ? config->stage_lengths[first_reader] : 0;
}
static inline int64_t xg_sort_area_bytes(const xg_sort_config *config, int area) {
  return xg_record_array_bytes(config->type, config->rows * xg_sort_area_length(config, area));
}
// Merging uses two halves of shared memory in turn, with room to read past the end of a run.
static inline int64_t xg_sort_half_length(const xg_sort_config *config) {
  return (int64_t)(config->threads + 1) * config->items + 1;
}
static inline int64_t xg_sort_word_places(const xg_sort_config *config) {
  return (int64_t)config->threads * (config->items + 1);
}
static inline int64_t xg_sort_block_length(const xg_sort_config *config) {
  return (int64_t)config->threads * config->items;
}
// How far apart a block's rows lie once they are sorted.
static inline int64_t xg_sort_result_pitch(const xg_sort_config *config) {
  return config->uses_words ? xg_ceil_power_of_two(config->kept)
                            : (int64_t)config->kept_span * config->items;
}

void xg_emit_sort(xg_elemental *emitter, const xg_section *section);

// Whether `first` must come before `second`.
xg_value xg_sort_precedes(xg_kernel *kernel, const xg_sort_config *config, xg_record first,
                          xg_record second);

// Of two equal records, the one in the lower slot gets the lesser word, unless they are identical.
// An order with classes needs a `stash` with room for the block's records.
xg_record xg_word_of_record(xg_kernel *kernel, const xg_sort_config *config, xg_pointer stash,
                            xg_record record, xg_value slot);
xg_record xg_record_of_word(xg_kernel *kernel, const xg_sort_config *config, xg_pointer stash,
                            xg_record word);
// Undoes xg_total_order_key for a float, and any widening.
xg_value xg_value_of_order_key(xg_kernel *kernel, xg_value key, xg_type type);
xg_value xg_place_of_word(xg_kernel *kernel, const xg_sort_config *config, xg_value slot);
// For a whole block: fills slots with the greatest word.
void xg_pad_words(xg_kernel *kernel, const xg_sort_config *config, xg_record_array words,
                  xg_value begin, xg_value end);

// The rows of a block, each `count` long and one tile apart. Padding fills the rest of a tile of
// words.
typedef struct {
  xg_record_array records;  // Or their words.
  xg_value count;
  // If not negative, the one row is two sorted runs that meet here. Of words, the second run goes
  // backward from the tile's end.
  xg_value split;
} xg_sort_tile;

// For a whole block: the sum of an s32 over the earlier threads, and over all.
xg_value xg_sum_before_thread(xg_kernel *kernel, xg_value value, xg_value *out_total);
// For a top-k with one row in the block. Packs the records that may be kept, and counts them.
xg_value xg_filter_tile(xg_kernel *kernel, const xg_sort_config *config, const xg_sort_tile *tile);
// Both sort the rows, and begin and end with a barrier. The second returns where they then start.
void xg_sort_words(xg_kernel *kernel, const xg_sort_config *config, xg_sort_tile tile);
xg_value xg_sort_records(xg_kernel *kernel, const xg_sort_config *config, xg_sort_tile tile);

#endif
