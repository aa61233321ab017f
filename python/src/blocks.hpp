#pragma once

#include "endpoint.hpp"

// Reads and writes of many blocks, each as one operation with many CQ entries.

namespace weft::python {

OperationPtr start_blocks(Operation::Kind kind, Endpoint& endpoint, py::handle buffer,
                          py::handle peer, py::handle handle, py::handle offsets, py::handle size,
                          py::handle buffer_offsets);

template <Operation::Kind Kind>
OperationPtr start_blocks_of(Endpoint& endpoint, py::handle buffer, py::handle peer,
                             py::handle handle, py::handle offsets, py::handle size,
                             py::handle buffer_offsets) {
  return start_blocks(Kind, endpoint, buffer, peer, handle, offsets, size, buffer_offsets);
}

}  // namespace weft::python
