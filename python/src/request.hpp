#pragma once

#include "endpoint.hpp"

namespace weft::python {

// Finds the class weft.Received. It must come before any receive.
void import_received();

// The rest of a blocking call: returns the operation's result, or throws its failure.
py::object complete(Endpoint& endpoint, Operation& operation, Deadline deadline);

// A view of an operation. Dropping it changes nothing, and it is closed when its endpoint is.
class Request {
 public:
  Request(py::object parent, std::shared_ptr<Endpoint> endpoint, OperationPtr operation) noexcept
      : parent_(std::move(parent)),
        endpoint_(std::move(endpoint)),
        operation_(std::move(operation)) {}

  py::object wait(Deadline deadline);
  bool done();

  const py::object& parent() const noexcept { return parent_; }
  // Whether wait() would return or throw at once. It does not read the CQ.
  bool settled() const noexcept { return operation_->done || closed(); }

  void require_open() const;
  bool closed() const noexcept { return operation_->abandoned || endpoint_->closed(); }
  void close();
  void finalize() noexcept {}
  int traverse(visitproc visit, void* arg) const;

 private:
  py::object parent_;
  std::shared_ptr<Endpoint> endpoint_;
  OperationPtr operation_;
};

}  // namespace weft::python
