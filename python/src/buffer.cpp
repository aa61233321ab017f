#include "buffer.hpp"

#include <string>
#include <utility>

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

// Asks for any layout, so that the refusal is ours and reads the same for every exporter.
void Buffer::acquire(py::handle object, Use use, const char* caller) {
  const char* type = Py_TYPE(object.ptr())->tp_name;
  if (PyObject_CheckBuffer(object.ptr()) == 0) {
    throw py::type_error(std::string(caller) + ": buffer must be bytes-like, not " + type);
  }
  if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_FULL_RO) != 0) {
    PyErr_Clear();  // NumPy's dates and times have no format
    if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_INDIRECT) != 0) {
      throw py::error_already_set();
    }
  }
  held_ = true;
  if (const char* problem = flaw(use)) {
    throw py::buffer_error(std::string(caller) + ": the " + type + " buffer " + problem);
  }
}

const char* Buffer::flaw(Use use) const noexcept {
  // Only bytes travel, so the other side could not know of any order but the usual one.
  if (PyBuffer_IsContiguous(&view_, 'C') == 0) {
    return use == Use::kWrite ? "is not contiguous in C order: fill a new array, such as "
                                "numpy.empty(buffer.shape, buffer.dtype), and copy from that"
                              : "is not contiguous in C order: make a copy that is, such as "
                                "numpy.ascontiguousarray(buffer), and use that in its place";
  }
  if (use == Use::kWrite && !writable()) return "is read-only";
  return holds_objects(view_.format) ? "holds Python objects" : nullptr;
}

void Buffer::release() noexcept {
  if (std::exchange(held_, false)) PyBuffer_Release(&view_);
}

int Buffer::traverse(visitproc visit, void* arg) const {
  if (held_) Py_VISIT(view_.obj);
  return 0;
}

}  // namespace weft::python
