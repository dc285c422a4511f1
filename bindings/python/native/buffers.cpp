#include "buffers.hpp"

#include <cstring>
#include <string>
#include <string_view>
#include <utility>

namespace weft::python {
namespace {

/// What a memoryview of weft's is a view of.
struct exported_bytes {
  std::span<const std::byte> bytes;
  use allowed;
  std::shared_ptr<const void> owner;
};

/// In the format of the `struct` module, where a field's name stands between colons.
bool holds_objects(std::string_view format) noexcept {
  auto in_name = false;
  for (const char each : format) {
    in_name = in_name != (each == ':');
    if (each == 'O' && !in_name) {
      return true;
    }
  }
  return false;
}

} // namespace

pinned::pinned(py::handle given, use wanted) {
  if (!py::isinstance<py::list>(given) && !py::isinstance<py::tuple>(given)) {
    add(given, wanted, first_);
    return;
  }
  if (py::len(given) > max_transfer_ranges) {
    raise({errc::limit_reached, "a list has at most 1,500,000 buffers"});
  }
  for (const auto each : given) {
    add(each, wanted, listed_.emplace_front());
  }
}

void pinned::add(py::handle given, use wanted, view& into) {
  const auto which = [&] {
    const auto type = std::string{Py_TYPE(given.ptr())->tp_name};
    return &into == &first_ ? "the " + type
                            : "buffer " + std::to_string(parts_.size()) + " (" + type + ")";
  };
  if (PyObject_CheckBuffer(given.ptr()) == 0) {
    throw py::type_error{which() + " is not a buffer, such as bytes, a memoryview or an array" +
                         (py::isinstance<py::str>(given) ? "; encode it first" : "")};
  }
  if (call_python(PyObject_GetBuffer, given.ptr(), &into, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear(); // NumPy has no format for its dates and times.
    if (call_python(PyObject_GetBuffer, given.ptr(), &into, PyBUF_STRIDES) != 0) {
      throw py::error_already_set{};
    }
  }
  if (into.format != nullptr
          ? holds_objects(into.format)
          : py::getattr(py::getattr(given, "dtype", py::none{}), "hasobject", py::none{})
                .is(py::bool_{true})) {
    reject(which() + " holds Python objects, whose bytes are only addresses; serialise them first");
  }
  if (PyBuffer_IsContiguous(&into, 'C') == 0) {
    reject(which() + " is not contiguous in C order; numpy.ascontiguousarray makes a copy that is");
  }
  if (wanted == use::write && into.readonly != 0) {
    reject(which() +
           " is read-only, and weft has to write to it; use a bytearray or a writable array");
  }
  size_ +=
      parts_.emplace_back(static_cast<std::byte*>(into.buf), static_cast<std::size_t>(into.len))
          .size();
}

std::span<std::byte> pinned::single() const {
  if (first_.obj == nullptr) {
    throw py::type_error{"this takes one buffer, and not a list"};
  }
  return parts_.front();
}

std::vector<std::byte> pinned::copy() const {
  auto joined = std::vector<std::byte>{};
  joined.reserve(size_);
  for (const auto part : parts_) {
    joined.insert(joined.end(), part.begin(), part.end());
  }
  return joined;
}

py::memoryview view_of(std::span<const std::byte> bytes, use allowed,
                       std::shared_ptr<const void> owner) {
  return py::cast(exported_bytes{bytes, allowed, std::move(owner)});
}

py::memoryview view_of(parcel bytes) {
  const auto kept = std::make_shared<parcel>(std::move(bytes));
  return view_of(kept->bytes(), use::write, kept);
}

range_table::range_table(py::handle numbers, std::size_t columns)
    : numbers_{numbers, use::read},
      columns_{columns},
      rows_{numbers_.single().size() / sizeof(std::int64_t) / columns} {
  if (rows_ > max_transfer_ranges) {
    raise({errc::limit_reached, "a list has at most 1,500,000 ranges"});
  }
  for (std::size_t index = 0; index < rows_ * columns; ++index) {
    if (static_cast<std::int64_t>(at(0, index)) < 0) {
      reject("range " + std::to_string(index / columns) + ": a number is negative, or too large");
    }
  }
}

std::size_t range_table::at(std::size_t row, std::size_t column) const noexcept {
  auto number = std::uint64_t{};
  std::memcpy(&number, &numbers_.parts().front()[(row * columns_ + column) * sizeof number],
              sizeof number);
  return number;
}

void define_buffers(py::module_& module) {
  module.def("export_again", [](py::handle memory) {
    const auto held = std::make_shared<pinned>(memory, use::write);
    return view_of(held->single(), use::write, held);
  });
  py::class_<exported_bytes>(module, "Bytes", py::buffer_protocol())
      .def_buffer([](const exported_bytes& self) {
        static auto nothing = std::byte{}; // A buffer's address is never null.
        return py::buffer_info{
            self.bytes.empty() ? &nothing : const_cast<std::byte*>(self.bytes.data()), 1, "B",
            static_cast<py::ssize_t>(self.bytes.size()), self.allowed == use::read};
      });
}

} // namespace weft::python
