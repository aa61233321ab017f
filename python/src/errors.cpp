#include "errors.hpp"

#include <rdma/fi_errno.h>

#include <array>

#include "gil.hpp"
#include "peers.hpp"

namespace weft::python {
namespace {

// By Failure::Kind. They are never released, as finalizers can fail after the modules have gone.
std::array<py::handle, 3> error_classes;

void set_error(const Failure& failure) {
  const auto details =
      py::reinterpret_steal<py::object>(Py_BuildValue("is", failure.code, failure.what()));
  if (!details) return;  // that has set an error of its own
  PyErr_SetObject(error_classes[static_cast<size_t>(failure.kind)].ptr(), details.ptr());
}

}  // namespace

const char* describe(int error) noexcept {
  switch (error) {
    case FI_EAGAIN: return "too many operations are waiting for this peer";
    case FI_ECONNREFUSED: return "no endpoint accepts connections at its address";
    case FI_ECONNRESET: return "the peer has died, has closed its endpoint, or is cut off";
    case FI_EACCES: return "access denied: the region is closed, or is not this peer's";
    case kPeerRemoved: return "the peer has been removed";
    default: return fi_strerror(error);
  }
}

void check(ssize_t status, const char* call) {
  if (status >= 0) return;
  const int code = static_cast<int>(-status);
  throw Failure(code, std::string(call) + ": " + fi_strerror(code));
}

void fail_as_closed(const char* noun) {
  throw Failure(FI_EOPBADSTATE, std::string("the ") + noun + " is closed", Failure::Kind::kClosed);
}

void translate_failures() {
  const py::module_ errors = py::module_::import("weft._errors");
  const auto keep = [&](const char* name) { return py::object(errors.attr(name)).release(); };
  error_classes = {keep("Error"), keep("TimeoutError"), keep("ClosedError")};
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const Failure& failure) {
      set_error(failure);
    }
  });
}

void raise_in_python() {
  try {
    throw;
  } catch (const Failure& failure) {
    set_error(failure);
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const py::builtin_exception& error) {
    error.set_error();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

}  // namespace weft::python
