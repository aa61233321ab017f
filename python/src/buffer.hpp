#pragma once

#include <optional>

#include "gil.hpp"

namespace weft::python {

// An export of an object's memory: while it lasts, the object lives and cannot be resized. It may
// be on a GPU. Acquiring and releasing need the GIL.
class Buffer {
 public:
  enum class Use { kRead, kWrite };

  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { release(); }

  // `caller` names the method in errors. It may run any Python code, and release the GIL.
  void acquire(py::handle object, Use use, const char* caller, bool may_be_on_gpu);
  // May run any Python code.
  void release() noexcept;

  void* data() const noexcept { return view_.buf; }
  size_t size() const noexcept { return view_.len; }
  bool writable() const noexcept { return view_.readonly == 0; }
  // Copies its first bytes out, or in. False if the GPU has failed.
  bool read(char* to, size_t size) const noexcept { return copy(to, data(), size); }
  bool write(const char* from, size_t size) const noexcept { return copy(data(), from, size); }
  int traverse(visitproc visit, void* arg) const;

 private:
  bool take_view(py::handle object);
  void take_array(py::handle object, Use use, bool may_be_on_gpu);
  void check_layout(bool is_contiguous, Use use) const;
  bool copy(void* to, const void* from, size_t size) const noexcept;

  Py_buffer view_{};
  std::optional<int> gpu_;
  bool held_ = false;
};

}  // namespace weft::python
