#pragma once

#include <rdma/fabric.h>
#include <rdma/providers/fi_prov.h>

#include "util/status.hpp"

namespace weft {

// The provider that is registered with libfabric. It is writable because libfabric keeps its own
// state in it.
extern fi_provider provider;

// The exception that fails a control call, after the cause has been logged. The C bridge catches
// it, so it never leaves the plug-in.
struct Error {
  Status status;
};

// Writes one line to libfabric's log, under the name of the calling function.
class Log {
 public:
  explicit Log(const char* function = __builtin_FUNCTION(), int line = __builtin_LINE()) noexcept
      : function_(function), line_(line) {}

  [[gnu::cold, gnu::format(printf, 2, 3)]] void info(const char* format, ...) const;
  [[gnu::cold, gnu::format(printf, 2, 3)]] void warn(const char* format, ...) const;
  // These log a warning. refuse() then returns `status`, for the data path, and fail() throws it,
  // for the control path.
  [[gnu::cold, gnu::format(printf, 3, 4)]] Status refuse(Status status, const char* format,
                                                         ...) const;
  [[noreturn, gnu::cold, gnu::format(printf, 3, 4)]] void fail(Status status, const char* format,
                                                               ...) const;

 private:
  const char* function_;
  int line_;
};

// Turns the exception that is being handled into a status, and logs its cause unless the thrower
// has. A thread's cancellation is rethrown.
[[gnu::cold]] Status status_of_exception();

template <class Fn>
Status attempt(Fn step) {
  try {
    step();
    return Status::kOk;
  } catch (...) {
    return status_of_exception();
  }
}

inline const char* describe(Status status) noexcept { return fi_strerror(to_errno(status)); }

// Copies as much of `text` as fits, with its terminator. Without a buffer it returns `text`.
const char* copy_text(const char* text, char* buffer, size_t size) noexcept;

}  // namespace weft
