#pragma once

#include "endpoint.hpp"

namespace weft::python {

// Makes an operation that has the buffer.
OperationPtr prepare(Operation::Kind kind, const Endpoint& endpoint, py::handle buffer,
                     PeerPtr peer);

// Each of these checks Python's arguments and posts one send or receive.
OperationPtr start_send(Endpoint& endpoint, py::handle buffer, py::handle peer, py::handle tag);
OperationPtr start_recv(Endpoint& endpoint, py::handle buffer, py::handle peer, py::handle tag,
                        py::handle mask);
OperationPtr start_recv_bytes(Endpoint& endpoint, py::handle peer, py::handle tag, py::handle mask);
OperationPtr start_probe(Endpoint& endpoint, py::handle peer, py::handle tag, py::handle mask);
OperationPtr start_recv_notice(Endpoint& endpoint, py::handle peer, py::handle tag,
                               py::handle mask);

}  // namespace weft::python
