// The parameters of GPUs that nobody has measured for us: the H200's, scaled by data sheets.
#ifndef XG_CORE_BASE_DEVICE_MODELS_H
#define XG_CORE_BASE_DEVICE_MODELS_H

#include "core/base/data_sheets.h"
#include "core/base/device_parameters.h"

// Its name says that it comes from a data sheet.
xg_device_parameters xg_model_from_data_sheet(const xg_data_sheet *sheet);

// Fills in the parameters that are zero. With a compute capability they come from the data sheet of
// that architecture, scaled to whatever size is given. Without one they are the H200's.
xg_status xg_complete_device_model(xg_device_parameters *parameters);

// The 16-bit peak of a complete model.
double xg_tensor_operations_per_second(const xg_device_parameters *device);

#endif
