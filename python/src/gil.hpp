#pragma once

#include <pybind11/pybind11.h>
#include <unistd.h>

namespace weft::python {

namespace py = pybind11;

// Releases the GIL for a scope. No mutex may be held when the scope ends.
class WithoutGil {
 public:
  WithoutGil() noexcept : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  // Python ends a daemon thread that asks for the GIL during shutdown, with pthread_exit. Unwinding
  // would drop references without the GIL, so the thread sleeps here until the process is gone.
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_;
};

}  // namespace weft::python
