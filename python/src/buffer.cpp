#include "buffer.hpp"

#include <cstring>
#include <string>
#include <utility>

#include "array.hpp"
#include "gpu.hpp"

namespace weft::python {
namespace {

// In a PEP 3118 format, field names stand between colons.
bool holds_objects(const char* format) noexcept {
  for (bool in_name = false; format != nullptr && *format != '\0'; ++format) {
    if (*format == ':') in_name = !in_name;
    if (*format == 'O' && !in_name) return true;
  }
  return false;
}

}  // namespace

void Buffer::acquire(py::handle object, Use use, const char* caller, bool may_be_on_gpu) {
  const char* type = Py_TYPE(object.ptr())->tp_name;
  try {
    if (take_view(object)) return check_layout(PyBuffer_IsContiguous(&view_, 'C') != 0, use);
    if (is_array(object)) return take_array(object, use, may_be_on_gpu);
  } catch (const py::buffer_error& flaw) {
    throw py::buffer_error(std::string(caller) + ": the " + type + " buffer " + flaw.what());
  }
  throw py::type_error(std::string(caller) + ": buffer must be bytes-like, not " + type);
}

// Asks for any layout, so that the refusal is ours and reads the same for every exporter. Some
// libraries' arrays have this protocol, and refuse it while they are on a GPU.
bool Buffer::take_view(py::handle object) {
  if (PyObject_CheckBuffer(object.ptr()) == 0) return false;
  if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_FULL_RO) != 0) {
    PyErr_Clear();  // NumPy's dates and times have no format
    if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_INDIRECT) != 0) {
      py::error_already_set refusal;
      if (is_array(object)) return false;
      throw refusal;
    }
  }
  return held_ = true;
}

void Buffer::take_array(py::handle object, Use use, bool may_be_on_gpu) {
  const Array array = export_array(object, may_be_on_gpu);
  PyBuffer_FillInfo(&view_, array.owners.ptr(), array.data, static_cast<Py_ssize_t>(array.size),
                    array.is_read_only ? 1 : 0, PyBUF_SIMPLE);
  held_ = true;
  gpu_ = array.gpu;
  check_layout(array.is_contiguous, use);
}

// Only bytes travel, so the other side could not know of any order but the usual one.
void Buffer::check_layout(bool is_contiguous, Use use) const {
  if (!is_contiguous) {
    throw py::buffer_error(use == Use::kWrite
                               ? "is not contiguous in C order: fill a new array, such as "
                                 "numpy.empty(buffer.shape, buffer.dtype), and copy from that"
                               : "is not contiguous in C order: make a copy that is, such as "
                                 "numpy.ascontiguousarray(buffer), and use that in its place");
  }
  if (use == Use::kWrite && !writable()) throw py::buffer_error("is read-only");
  if (holds_objects(view_.format)) throw py::buffer_error("holds Python objects");
}

bool Buffer::copy(void* to, const void* from, size_t size) const noexcept try {
  if (size == 0) return true;
  gpu_ ? gpu::Stream(*gpu_).copy(to, from, size) : void(std::memcpy(to, from, size));
  return true;
} catch (const std::exception&) {
  return false;
}

void Buffer::release() noexcept {
  if (std::exchange(held_, false)) PyBuffer_Release(&view_);
}

int Buffer::traverse(visitproc visit, void* arg) const {
  if (held_) Py_VISIT(view_.obj);
  return 0;
}

}  // namespace weft::python
