#pragma once

#include <array>
#include <string>
#include <vector>

#include "errors.hpp"
#include "gil.hpp"

// The methods that run once for each transfer. Python calls them directly, because pybind11's
// dispatcher would add 55 ns to each call, or 200 ns to one that names `tag=` (pybind11 2.10, an
// empty method). An 8-byte message takes two calls, and 300 ns in C.

namespace weft::python {

struct Parameter {
  const char* name;
  py::object fallback = {};  // null if the argument is required
  bool keyword_only = false;
};

// One for each parameter, in their order.
using Arguments = std::array<py::handle, 7>;
using MethodBody = py::object (*)(py::handle self, const Arguments& arguments);

class Method {
 public:
  using Entry = PyObject* (*)(PyObject* self, PyObject* const* values, Py_ssize_t positional,
                              PyObject* keywords);

  // Adds itself to `type`, and so must never be destroyed.
  Method(py::handle type, std::string name, std::vector<Parameter> parameters,
         const std::string& summary, Entry entry);
  Method(const Method&) = delete;
  Method& operator=(const Method&) = delete;

  // Matches a call's values to the parameters, as Python does for its own functions.
  Arguments bind(PyObject* const* values, size_t positional, PyObject* keywords) const;

 private:
  std::string signature() const;
  void bind_keyword(Arguments& arguments, py::handle keyword, py::handle value) const;
  [[noreturn]] void refuse(const char* problem, py::handle name) const;
  [[noreturn]] void refuse_count(size_t positional) const;

  std::string name_;
  std::vector<Parameter> parameters_;
  size_t most_positional_;
  std::string doc_;
  PyMethodDef definition_;
};

// Python has checked the type of `self` before `Body` runs.
template <MethodBody Body>
void def_method(py::handle type, const std::string& name, const std::vector<Parameter>& parameters,
                const std::string& summary) {
  static const Method* method = nullptr;
  const Method::Entry entry = [](PyObject* self, PyObject* const* values, Py_ssize_t positional,
                                 PyObject* keywords) -> PyObject* {
    try {
      return Body(self, method->bind(values, positional, keywords)).release().ptr();
    } catch (const std::exception&) {
      raise_in_python();
      return nullptr;
    }
  };
  method = new Method(type, name, parameters, summary, entry);
}

}  // namespace weft::python
