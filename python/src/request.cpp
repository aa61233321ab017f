#include "request.hpp"

namespace weft::python {
namespace {

PyTypeObject* received_class = nullptr;  // never released

std::string title_of(const Operation& operation) {
  if (operation.peer == FI_ADDR_UNSPEC) return operation.name();
  return operation.name() + (" with peer " + std::to_string(operation.peer));
}

std::string cause_of(const Operation& operation) {
  switch (operation.error) {
    case FI_ETRUNC:
      return "a message of " + std::to_string(operation.size) + " bytes was cut to the buffer's " +
             std::to_string(operation.buffer.size());
    case FI_ECONNREFUSED: return "no endpoint accepts connections at its address";
    case FI_EACCES: return "access denied: the region is closed, or is not this peer's";
    default: return fi_strerror(operation.error);
  }
}

[[noreturn]] void time_out(const Operation& operation, const char* state) {
  throw Failure(FI_ETIMEDOUT, title_of(operation) + ": timed out, and " + state,
                Failure::Kind::kTimeout);
}

// A named tuple has a tuple's layout, so a new tuple can be given its class. Calling the class, or
// using a struct sequence, would take as long as the rest of the receive.
py::tuple describe_message(const Operation& receive) {
  py::tuple message(3);
  const auto set = [&](Py_ssize_t index, py::object field) {
    PyTuple_SET_ITEM(message.ptr(), index, field.release().ptr());
  };
  set(0, py::int_(receive.size));
  set(1, py::int_(receive.tag));
  set(2, receive.source == FI_ADDR_NOTAVAIL ? py::object(py::none()) : py::int_(receive.source));
  Py_INCREF(received_class);
  Py_SET_TYPE(message.ptr(), received_class);
  return message;
}

py::object result_of(const Operation& operation) {
  if (operation.error != 0) {
    std::string text = title_of(operation) + ": " + cause_of(operation);
    if (!operation.device_error.empty()) text += " (" + operation.device_error + ")";
    throw Failure(operation.error, text);
  }
  if (operation.kind == Operation::Kind::kRecv) return describe_message(operation);
  if (operation.kind == Operation::Kind::kFetchAdd) return py::int_(operation.fetched);
  return py::none();
}

// A receive that a message has matched cannot be withdrawn. It is seen through, or the message
// would be lost.
void give_up(Endpoint& endpoint, Operation& operation) {
  if (operation.kind != Operation::Kind::kRecv) time_out(operation, "is still in flight");
  endpoint.cancel(operation);
  endpoint.wait(operation, kNever);
  if (operation.error == FI_ECANCELED) time_out(operation, "no message came");
}

}  // namespace

void import_received() {
  py::object type = py::module_::import("weft._received").attr("Received");
  received_class = reinterpret_cast<PyTypeObject*>(type.release().ptr());
}

py::object complete(Endpoint& endpoint, Operation& operation, Deadline deadline) {
  try {
    if (!endpoint.wait(operation, deadline)) give_up(endpoint, operation);
  } catch (const py::error_already_set&) {
    endpoint.cancel(operation);
    throw;
  } catch (const Failure& failure) {
    if (failure.kind == Failure::Kind::kOther) endpoint.cancel(operation);
    throw;
  }
  return result_of(operation);
}

py::object Request::wait(Deadline deadline) {
  require_open();
  if (!endpoint_->wait(*operation_, deadline)) time_out(*operation_, "is still in flight");
  return result_of(*operation_);
}

bool Request::done() {
  require_open();
  return endpoint_->wait(*operation_, Deadline::min());
}

void Request::require_open() const {
  endpoint_->require_open();
  if (operation_->abandoned) fail_as_closed("request");
}

void Request::close() {
  if (!operation_->abandoned.exchange(true)) endpoint_->cancel(*operation_);
}

int Request::traverse(visitproc visit, void* arg) const {
  Py_VISIT(parent_.ptr());
  return 0;
}

}  // namespace weft::python
