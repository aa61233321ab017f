#pragma once

#include "endpoint.hpp"

namespace weft::python {

// Finds the classes weft.Received and weft.Message. It must come before any receive.
void import_received();

// The rest of a blocking call: returns the operation's result, or throws its failure.
py::object complete(Endpoint& endpoint, Operation& operation, Deadline deadline);

// A view of an operation, which is closed when its endpoint is. The program has taken the result
// once wait() or done() has told it of the end. Until then, closing or dropping the request of a
// receive withdraws that.
class Request {
 public:
  Request(py::object parent, std::shared_ptr<Endpoint> endpoint, OperationPtr operation) noexcept
      : parent_(std::move(parent)),
        endpoint_(std::move(endpoint)),
        operation_(std::move(operation)) {}
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;
  ~Request() { finalize(); }

  // A receive may have to queue in the Matcher, where it would get no further without a call.
  void leave_queue();
  py::object wait(Deadline deadline);
  bool done(Deadline deadline = Deadline::min());

  // For a wait on several requests, which ends with take() or put_aside() for each.
  Endpoint& endpoint() const noexcept { return *endpoint_; }
  bool poll_until(Deadline deadline);
  void take() noexcept;
  void put_aside() noexcept;

  // For asyncio, which looks at a future on its own account. None of these takes the result.
  const py::object& parent() const noexcept { return parent_; }
  // Whether there is a result, or wait() would throw at once. Only poll() reads the CQ.
  bool settled() const noexcept { return operation_->ready() || closed(); }
  bool poll() { return poll_until(Deadline::min()); }
  bool failed() const { return closed() || endpoint_->has_failed(*operation_); }
  py::object preview();
  // Whether close() would come too late to change anything.
  bool final() const noexcept { return operation_->is_receive() ? taken_ : operation_->ready(); }

  void require_open() const;
  bool closed() const noexcept { return operation_->abandoned || endpoint_->closed(); }
  void close();
  void finalize() noexcept;
  int traverse(visitproc visit, void* arg) const;

  py::object future = py::none();  // the state of weft._future, once asyncio has used the request

 private:
  bool finish(Deadline deadline);

  py::object parent_;
  std::shared_ptr<Endpoint> endpoint_;
  OperationPtr operation_;
  bool taken_ = false;
};

}  // namespace weft::python
