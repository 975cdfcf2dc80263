#include "core/base/data_sheets.h"

#define AS_SHEET(...) {__VA_ARGS__},
static const xg_data_sheet sheets[] = {XG_DATA_SHEETS(AS_SHEET)};

const xg_data_sheet *xg_data_sheet_at(int index) {
  return index >= 0 && index < XG_LENGTH(sheets) ? &sheets[index] : NULL;
}

const xg_data_sheet *xg_nearest_data_sheet(int compute_capability) {
  const xg_data_sheet *nearest = NULL;
  for (const xg_data_sheet *sheet = sheets; sheet < sheets + XG_LENGTH(sheets); sheet++)
    if (sheet->compute_capability <= compute_capability &&
        (!nearest || sheet->compute_capability > nearest->compute_capability))
      nearest = sheet;
  return nearest;
}

const xg_data_sheet *xg_find_data_sheet(int compute_capability) {
  const xg_data_sheet *nearest = xg_nearest_data_sheet(compute_capability);
  return nearest && nearest->compute_capability == compute_capability ? nearest : NULL;
}
