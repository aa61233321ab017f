#pragma once

#include <rdma/fi_rma.h>

#include "endpoint.hpp"

namespace weft::python {

// Throws unless the operation may use this part of the region.
fi_rma_iov locate(const Operation& operation, const Remote& remote, uint64_t offset, size_t size);
// Posts a read or a write, as the message's operation is, and returns libfabric's status.
ssize_t post_rma(fid_ep* endpoint, const fi_msg_rma& message, uint64_t flags);

// Each of these checks Python's arguments and posts one access to a peer's region.
OperationPtr start_write(Endpoint& endpoint, py::handle buffer, py::handle peer, py::handle handle,
                         py::handle offset, py::handle notify);
OperationPtr start_read(Endpoint& endpoint, py::handle buffer, py::handle peer, py::handle handle,
                        py::handle offset);
OperationPtr start_fetch_add(Endpoint& endpoint, py::handle value, py::handle peer,
                             py::handle handle, py::handle offset);
OperationPtr start_compare_swap(Endpoint& endpoint, py::handle expected, py::handle value,
                                py::handle peer, py::handle handle, py::handle offset);

}  // namespace weft::python
