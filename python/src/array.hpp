// Arrays that describe their memory by DLPack or by the CUDA Array Interface.
#pragma once

#include <optional>

#include "gil.hpp"

namespace weft::python {

struct Array {
  py::tuple owners;  // these keep the memory
  void* data = nullptr;
  size_t size = 0;
  bool is_read_only = false;
  bool is_contiguous = true;  // in C order
  std::optional<int> gpu;
};

bool is_array(py::handle object);

// Waits, without the GIL, for the work that the array's library has queued for it. Throws
// buffer_error with the rest of a sentence about the array, such as "has a mask".
Array export_array(py::handle object, bool may_be_on_gpu);

}  // namespace weft::python
