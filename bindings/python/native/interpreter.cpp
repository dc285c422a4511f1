#include "interpreter.hpp"

#include <cmath>

namespace weft::python {
namespace {

py::handle make_error; // Never released, since a daemon thread may raise during the exit.

} // namespace

void import_exceptions() {
  make_error = py::object{py::module_::import("weft._errors").attr("make_error")}.release();
}

void birthplace::require_same_process() const {
  if (is_inherited()) {
    raise({errc::closed,
           "this belongs to a runtime of the parent process; a forked child starts its own"});
  }
}

py::object exception_for(const error& why) {
  const auto cause = why.cause() == errc::none ? py::object{py::none{}}
                                               : py::object{text_of(to_string(why.cause()))};
  const auto arguments =
      py::make_tuple(to_string(why.code()), text_of(why.message()), cause, why.status());
  auto* const made = call_python(PyObject_CallObject, make_error.ptr(), arguments.ptr());
  if (made == nullptr) {
    throw py::error_already_set{};
  }
  return py::reinterpret_steal<py::object>(made);
}

void raise(const error& why) {
  const auto exception = exception_for(why);
  PyErr_SetObject(py::type::of(exception).ptr(), exception.ptr());
  throw py::error_already_set{};
}

void reject(std::string sentence) {
  raise({errc::invalid_argument, std::move(sentence)});
}

std::optional<duration> duration_of(py::handle seconds, const char* name) {
  if (seconds.is_none()) {
    return std::nullopt;
  }
  const auto count = call_python(PyFloat_AsDouble, seconds.ptr());
  if (PyErr_Occurred() != nullptr) {
    PyErr_Clear();
    throw py::type_error{std::string{name} + " must be a number of seconds, not " +
                         Py_TYPE(seconds.ptr())->tp_name};
  }
  if (std::isnan(count) || count < 0) {
    reject(std::string{name} + " must be 0 or more seconds");
  }
  constexpr auto longest = 1e9;
  return count > longest
             ? std::nullopt
             : std::optional{std::chrono::ceil<duration>(std::chrono::duration<double>{count})};
}

py::str text_of(std::string_view bytes) {
  auto* const text =
      PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "backslashreplace");
  if (text == nullptr) {
    throw py::error_already_set{};
  }
  return py::reinterpret_steal<py::str>(text);
}

} // namespace weft::python
