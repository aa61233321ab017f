#pragma once

#include <sys/types.h>

#include <stdexcept>
#include <string>

namespace weft::python {

// Reaches Python as weft.Error or one of its subclasses. Throwing it does not need the GIL.
struct Failure : std::runtime_error {
  enum class Kind { kOther, kTimeout, kClosed };

  Failure(int error, const std::string& message, Kind which = Kind::kOther)
      : std::runtime_error(message), code(error), kind(which) {}

  int code;  // a positive FI_E* number
  Kind kind;
};

// The cause of a transfer's error, which is a positive FI_E* number.
const char* describe(int error) noexcept;
// Throws if `status`, as libfabric returned it from `call`, is an error.
void check(ssize_t status, const char* call);
[[noreturn]] void fail_as_closed(const char* noun);

// Lets pybind11's functions throw Failure.
void translate_failures();
// For other functions, in a handler of std::exception: makes that Python's pending error.
void raise_in_python();

}  // namespace weft::python
