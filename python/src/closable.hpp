#pragma once

#include "gil.hpp"

namespace weft::python {

// Null while the Python object is being built.
template <class T>
T* contents_of(PyObject* self) {
  auto* instance = reinterpret_cast<py::detail::instance*>(self);
  if (!instance->simple_layout || !instance->simple_holder_constructed) return nullptr;
  return static_cast<T*>(instance->simple_value_holder[0]);
}

// __new__ alone makes an object with nothing in it.
template <class T>
T& require_contents(py::handle self) {
  T* contents = contents_of<T>(self.ptr());
  if (contents == nullptr) throw py::type_error("the object has not been initialized");
  return *contents;
}

// A cycle can run through a buffer, so the collector has to see those. It is broken in tp_finalize,
// which runs before anything in the cycle is cleared: clearing an exporter may free its memory.
template <class T>
void support_collection(PyHeapTypeObject* heap_type) {
  PyTypeObject& type = heap_type->ht_type;
  type.tp_flags |= Py_TPFLAGS_HAVE_GC;
  type.tp_traverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    const T* contents = contents_of<T>(self);
    return contents != nullptr ? contents->traverse(visit, arg) : 0;
  };
  type.tp_finalize = [](PyObject* self) {
    const py::error_scope pending;
    if (T* contents = contents_of<T>(self)) contents->finalize();
  };
  // Before 2.11, pybind11 leaves an object for the collector to find while it destroys it.
  type.tp_dealloc = [](PyObject* self) {
    PyObject_GC_UnTrack(self);
    py::detail::pybind11_object_dealloc(self);
  };
}

// Starts a class with what all of weft's objects have. It is final, as a subclass's __del__ would
// replace tp_finalize.
template <class T>
py::class_<T> closable_class(py::module_& module, const char* name, const char* doc) {
  py::class_<T> type(module, name, doc, py::is_final(), py::module_local(),
                     py::custom_type_setup(support_collection<T>));
  type.attr("__module__") = "weft";
  type.def("close", &T::close, "Close this and its children. Closing again does nothing.");
  type.def_property_readonly("closed", &T::closed, "Whether this or its parent has been closed.");
  type.def("__enter__", [](const py::object& self) {
    self.cast<const T&>().require_open();
    return self;
  });
  type.def("__exit__", [](T& self, const py::args& /*exception*/) { self.close(); });
  return type;
}

}  // namespace weft::python
