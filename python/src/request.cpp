#include "request.hpp"

namespace weft::python {
namespace {

// Neither is ever released.
PyTypeObject* received_class = nullptr;
PyTypeObject* message_class = nullptr;

std::string title_of(const Operation& operation) {
  if (!operation.peer) return operation.name();
  return operation.name() + (" with peer " + std::to_string(operation.peer->number));
}

std::string cause_of(const Operation& operation) {
  if (operation.error() != FI_ETRUNC) return describe(operation.error());
  const size_t received = operation.bytes_received();
  return "a message of " + std::to_string(operation.result.size) + " bytes was cut to " +
         (received == operation.size ? "the buffer's " : "a withdrawn receive's ") +
         std::to_string(received);
}

[[noreturn]] void time_out(const Operation& operation, const char* state) {
  throw Failure(FI_ETIMEDOUT, title_of(operation) + ": timed out, and " + state,
                Failure::Kind::kTimeout);
}

// A named tuple has a tuple's layout, so a new tuple can be given its class. Calling the class, or
// using a struct sequence, would take as long as the rest of the receive.
py::tuple describe_message(const Completion& receive, const py::object& data) {
  py::tuple message(3);
  const auto set = [&](Py_ssize_t index, py::object field) {
    PyTuple_SET_ITEM(message.ptr(), index, field.release().ptr());
  };
  set(0, data ? data : py::int_(receive.size));
  set(1, py::int_(receive.tag));
  set(2, receive.source == FI_ADDR_NOTAVAIL ? py::object(py::none()) : py::int_(receive.source));
  PyTypeObject* const type = data ? message_class : received_class;
  Py_INCREF(type);
  Py_SET_TYPE(message.ptr(), type);
  return message;
}

py::object result_of(const Operation& operation) {
  if (operation.error() != 0) {
    std::string text = title_of(operation) + ": " + cause_of(operation);
    if (!operation.result.device_error.empty()) text += " (" + operation.result.device_error + ")";
    throw Failure(operation.error(), text);
  }
  if (operation.is_receive()) return describe_message(operation.result, operation.data);
  if (operation.is_atomic()) return py::int_(operation.fetched);
  return py::none();
}

// For a receive that is done. It comes before the message is the program's, as it can take long, or
// fail. The copy has gone if the endpoint was closed first.
void make_bytes(Operation& receive) {
  if (receive.kind != Operation::Kind::kRecvBytes || receive.data || receive.error() != 0) return;
  if (!receive.result.copy) fail_as_closed("endpoint");
  receive.data = py::reinterpret_steal<py::object>(PyBytes_FromStringAndSize(
      receive.result.copy.get(), static_cast<Py_ssize_t>(receive.result.size)));
  if (!receive.data) throw py::error_already_set();
}

// Python would run the handler of a pending signal as soon as the call returned, and an exception
// from it would discard the result. Here the message can still be returned.
void run_signal_handlers() {
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

// A message that is arriving when the time runs out is seen through.
void finish_receive(Endpoint& endpoint, Operation& receive, Deadline deadline) {
  try {
    if (!endpoint.wait(receive, Goal::kResult, deadline)) endpoint.expire(receive);
    make_bytes(receive);
    run_signal_handlers();
  } catch (const std::exception&) {
    endpoint.abandon(receive, true);
    throw;
  }
  endpoint.take(receive);
  if (receive.error() == FI_ECANCELED) time_out(receive, "no message came");
}

}  // namespace

void import_received() {
  const auto keep = [](const char* name) {
    py::object type = py::module_::import("weft._received").attr(name);
    return reinterpret_cast<PyTypeObject*>(type.release().ptr());
  };
  received_class = keep("Received");
  message_class = keep("Message");
}

py::object complete(Endpoint& endpoint, Operation& operation, Deadline deadline) {
  if (operation.is_receive()) {
    finish_receive(endpoint, operation, deadline);
  } else if (!endpoint.wait(operation, Goal::kResult, deadline)) {
    time_out(operation, "is still in flight");
  }
  return result_of(operation);
}

void Request::leave_queue() {
  if (operation_->is_receive()) endpoint_->wait(*operation_, Goal::kLeftQueue, kNever);
}

// Returns whether the operation is done.
bool Request::finish(Deadline deadline) {
  require_open();
  if (!endpoint_->wait(*operation_, Goal::kResult, deadline)) return false;
  make_bytes(*operation_);
  if (operation_->is_receive() && !taken_ && PyErr_CheckSignals() != 0) {
    put_aside();
    throw py::error_already_set();
  }
  if (operation_->abandoned) fail_as_closed("request");
  return true;
}

// The program may now reuse the buffer before it drops the request.
void Request::put_aside() noexcept {
  if (!operation_->is_receive() || closed() || taken_) return;
  operation_->done ? operation_->save_message() : endpoint_->note_early_end();
}

void Request::take() noexcept {
  taken_ = true;
  endpoint_->take(*operation_);
}

py::object Request::wait(Deadline deadline) {
  if (!finish(deadline)) time_out(*operation_, "is still in flight");
  take();
  return result_of(*operation_);
}

bool Request::done(Deadline deadline) {
  if (!finish(deadline)) return false;
  take();
  return true;
}

bool Request::poll_until(Deadline deadline) {
  return closed() || endpoint_->wait(*operation_, Goal::kReady, deadline);
}

py::object Request::preview() {
  finish(kNever);
  endpoint_->name_sender(*operation_);
  return result_of(*operation_);
}

void Request::require_open() const {
  endpoint_->require_open();
  if (operation_->abandoned) fail_as_closed("request");
}

void Request::close() { endpoint_->abandon(*operation_, operation_->is_receive() && !taken_); }

void Request::finalize() noexcept {
  if (!operation_->is_receive() || taken_) return;
  try {
    close();
  } catch (const std::exception&) {
    raise_in_python();
    PyErr_WriteUnraisable(nullptr);
  }
}

int Request::traverse(visitproc visit, void* arg) const {
  Py_VISIT(parent_.ptr());
  Py_VISIT(future.ptr());
  return operation_->belongs_to_request() ? operation_->buffer.traverse(visit, arg) : 0;
}

}  // namespace weft::python
