#pragma once

#include "gil.hpp"

// weft.wait_any and weft.wait_all, over the requests of any endpoints.

namespace weft::python {

size_t wait_any(py::handle requests, py::handle timeout);
py::list wait_all(py::handle requests, py::handle timeout);

}  // namespace weft::python
