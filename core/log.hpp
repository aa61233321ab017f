#pragma once

#include <rdma/fabric.h>
#include <rdma/providers/fi_prov.h>

#include "util/status.hpp"

namespace weft {

// What libfabric knows us by. It is writable because libfabric keeps its own state in it.
extern fi_provider provider;

// Ends a control call whose cause has been logged. It never leaves the plug-in.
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
  // A warning, then `status`: returned on the data path, thrown on the control path.
  [[gnu::cold, gnu::format(printf, 3, 4)]] Status refuse(Status status, const char* format,
                                                         ...) const;
  [[noreturn, gnu::cold, gnu::format(printf, 3, 4)]] void fail(Status status, const char* format,
                                                               ...) const;

 private:
  const char* function_;
  int line_;
};

// For a catch block. Logs the cause if the thrower has not. A thread's cancellation passes through.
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
