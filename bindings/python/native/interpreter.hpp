// The rules of the Python interpreter: its lock, its forks, and its way of reporting a bad
// argument.
#pragma once

#include <cxxabi.h>
#include <unistd.h>

#include <concepts>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <weft/weft.hpp>

namespace weft::python {

namespace py = pybind11;

/// Calls a function of Python's that takes the GIL, or that may run Python code and so retake it.
///
/// An interpreter that is exiting ends a daemon thread there. Unwinding would release Python
/// objects without the GIL, so the thread stays here instead, as it does by itself from
/// Python 3.14.
template <class Function, class... Arguments>
auto call_python(Function function, Arguments... arguments) {
  try {
    return function(arguments...);
  } catch (const abi::__forced_unwind&) {
    for (;;) {
      ::pause();
    }
  }
}

/// Runs `work` while other Python threads run. `work` touches no Python object.
template <class Work>
auto without_gil(const Work& work) {
  struct released {
    PyThreadState* thread = PyEval_SaveThread();

    ~released() { call_python(PyEval_RestoreThread, thread); }
  };
  const auto meanwhile = released{};
  return work();
}

/// Remembers the process that made it.
class birthplace {
public:
  [[nodiscard]] bool is_inherited() const noexcept { return generation_ != forks; }

  /// Raises in a forked child.
  void require_same_process() const;

  static inline unsigned forks = 0; ///< Changes only in a new child, which has one thread.

private:
  unsigned generation_ = forks;
};

/// As std::make_shared. A forked child never destroys the object, which a thread of the parent's
/// may have been changing.
template <class T, class... Arguments>
[[nodiscard]] std::shared_ptr<T> make_owned(Arguments&&... arguments) {
  return {new T(std::forward<Arguments>(arguments)...), [made = birthplace{}](T* object) {
            if (!made.is_inherited()) {
              delete object;
            }
          }};
}

/// Finds the Python half's exceptions, once, for the three functions after it.
void import_exceptions();

/// The exception of weft's that stands for `why`.
[[nodiscard]] py::object exception_for(const error& why);

[[noreturn]] void raise(const error& why);
[[noreturn]] void reject(std::string sentence);

template <class T>
T checked(result<T> outcome) {
  if (!outcome) {
    raise(outcome.error());
  }
  if constexpr (!std::is_void_v<T>) {
    return std::move(*outcome);
  }
}

/// Takes anything that can be an index, such as NumPy's integers.
template <std::integral Number>
[[nodiscard]] Number number_of(py::handle given, const char* name) {
  const auto whole = py::reinterpret_steal<py::object>(call_python(PyNumber_Index, given.ptr()));
  if (!whole) {
    PyErr_Clear();
    throw py::type_error{std::string{name} + " must be an integer, not " +
                         Py_TYPE(given.ptr())->tp_name};
  }
  auto caster = py::detail::make_caster<Number>{};
  if (!caster.load(whole, false)) {
    using limits = std::numeric_limits<Number>;
    reject(std::string{name} + " must be from " + std::to_string(limits::min()) + " to " +
           std::to_string(limits::max()));
  }
  return py::detail::cast_op<Number>(caster);
}

template <std::integral Number>
[[nodiscard]] std::optional<Number> optional_number_of(py::handle given, const char* name) {
  return given.is_none() ? std::nullopt : std::optional{number_of<Number>(given, name)};
}

[[nodiscard]] inline message_id id_of(py::handle given) {
  return message_id{number_of<std::uint16_t>(given, "an id")};
}

/// Seconds. None, and more than a clock can count, give nothing.
[[nodiscard]] std::optional<duration> duration_of(py::handle seconds, const char* name = "timeout");

[[nodiscard]] inline double seconds_in(duration time) noexcept {
  return std::chrono::duration<double>{time}.count();
}

/// Text that may be a peer's, and so need not be UTF-8.
[[nodiscard]] py::str text_of(std::string_view bytes);

} // namespace weft::python
