#include "method.hpp"

#include <algorithm>

namespace weft::python {

Method::Method(py::handle type, std::string name, std::vector<Parameter> parameters,
               const std::string& summary, Entry entry)
    : name_(std::move(name)),
      parameters_(std::move(parameters)),
      most_positional_(std::ranges::count(parameters_, false, &Parameter::keyword_only)),
      doc_(signature() + "\n--\n\n" + summary),
      definition_{name_.c_str(), reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(entry)),
                  METH_FASTCALL | METH_KEYWORDS, doc_.c_str()} {
  const auto descriptor = py::reinterpret_steal<py::object>(
      PyDescr_NewMethod(reinterpret_cast<PyTypeObject*>(type.ptr()), &definition_));
  if (!descriptor) throw py::error_already_set();
  type.attr(name_.c_str()) = descriptor;
}

// In the form that inspect.signature() and help() read.
std::string Method::signature() const {
  std::string text = name_ + "($self, /";
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const Parameter& parameter = parameters_[i];
    text += i == most_positional_ ? ", *, " : ", ";
    text += parameter.name;
    if (parameter.fallback) text.append("=").append(py::repr(parameter.fallback));
  }
  return text + ")";
}

Arguments Method::bind(PyObject* const* values, size_t positional, PyObject* keywords) const {
  if (positional > most_positional_) refuse_count(positional);
  Arguments arguments;
  for (size_t i = 0; i < positional; ++i) arguments[i] = values[i];
  for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
    bind_keyword(arguments, PyTuple_GET_ITEM(keywords, i), values[positional + i]);
  }
  for (size_t i = positional; i < parameters_.size(); ++i) {
    if (!arguments[i]) arguments[i] = parameters_[i].fallback;
    if (!arguments[i]) refuse("is missing the argument", py::str(parameters_[i].name));
  }
  return arguments;
}

// From the end, where the parameters that are usually named stand.
void Method::bind_keyword(Arguments& arguments, py::handle keyword, py::handle value) const {
  for (size_t i = parameters_.size(); i-- > 0;) {
    if (PyUnicode_CompareWithASCIIString(keyword.ptr(), parameters_[i].name) != 0) continue;
    if (arguments[i]) refuse("got multiple values for argument", keyword);
    arguments[i] = value;
    return;
  }
  refuse("got an unexpected keyword argument", keyword);
}

void Method::refuse(const char* problem, py::handle name) const {
  throw py::type_error(name_ + "() " + problem + " " + std::string(py::repr(name)));
}

void Method::refuse_count(size_t positional) const {
  throw py::type_error(name_ + "() takes at most " + std::to_string(most_positional_) +
                       " positional argument" + (most_positional_ == 1 ? "" : "s") + ", not " +
                       std::to_string(positional));
}

}  // namespace weft::python
