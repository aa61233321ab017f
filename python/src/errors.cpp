#include "errors.hpp"

#include <rdma/fi_errno.h>

#include <array>

#include "gil.hpp"

namespace weft::python {

void check(ssize_t status, const char* call) {
  if (status >= 0) return;
  const int code = static_cast<int>(-status);
  throw Failure(code, std::string(call) + ": " + fi_strerror(code));
}

void fail_as_closed(const char* noun) {
  throw Failure(FI_EOPBADSTATE, std::string("the ") + noun + " is closed", Failure::Kind::kClosed);
}

// The classes are never released, as finalizers can fail after the modules have gone.
void translate_failures() {
  const py::module_ errors = py::module_::import("weft._errors");
  const auto keep = [&](const char* name) { return py::object(errors.attr(name)).release(); };
  static const std::array by_kind{keep("Error"), keep("TimeoutError"), keep("ClosedError")};
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const Failure& failure) {
      PyErr_SetObject(by_kind[static_cast<size_t>(failure.kind)].ptr(),
                      py::make_tuple(failure.code, failure.what()).ptr());
    }
  });
}

}  // namespace weft::python
