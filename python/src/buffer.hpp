#pragma once

#include "gil.hpp"

namespace weft::python {

// An export of an object's memory: while it lasts, the object lives and cannot be resized. Every
// method needs the GIL.
class Buffer {
 public:
  enum class Use { kRead, kWrite };

  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { release(); }

  // `caller` names the method in errors.
  void acquire(py::handle object, Use use, const char* caller);
  // May run any Python code.
  void release() noexcept;

  void* data() const noexcept { return view_.buf; }
  size_t size() const noexcept { return view_.len; }
  bool writable() const noexcept { return view_.readonly == 0; }
  int traverse(visitproc visit, void* arg) const;

 private:
  const char* flaw(Use use) const noexcept;

  Py_buffer view_{};
  bool held_ = false;
};

}  // namespace weft::python
