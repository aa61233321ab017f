#pragma once

#include "endpoint.hpp"

// Each of these checks Python's arguments and posts one operation.

namespace weft::python {

OperationPtr start_send(Endpoint& endpoint, py::handle buffer, py::handle peer, py::handle tag);
OperationPtr start_recv(Endpoint& endpoint, py::handle buffer, py::handle peer, py::handle tag,
                        py::handle mask);
OperationPtr start_recv_bytes(Endpoint& endpoint, py::handle peer, py::handle tag, py::handle mask);
OperationPtr start_probe(Endpoint& endpoint, py::handle peer, py::handle tag, py::handle mask);
OperationPtr start_write(Endpoint& endpoint, py::handle buffer, py::handle peer, py::handle handle,
                         py::handle offset);
OperationPtr start_read(Endpoint& endpoint, py::handle buffer, py::handle peer, py::handle handle,
                        py::handle offset);
OperationPtr start_fetch_add(Endpoint& endpoint, py::handle value, py::handle peer,
                             py::handle handle, py::handle offset);

}  // namespace weft::python
