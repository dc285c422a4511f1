// Python's buffers as weft's memory, and weft's memory as Python's buffers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <memory>
#include <span>
#include <vector>

#include <boost/container/small_vector.hpp>

#include "interpreter.hpp"

namespace weft::python {

enum class use : std::uint8_t { read, write };

/// Keeps one buffer, or each of a list or tuple, alive and from being resized. It is made and
/// destroyed with the GIL; node::discard takes one from any other thread.
class pinned {
public:
  /// Raises if a buffer is not contiguous, or does not allow `wanted`.
  pinned(py::handle given, use wanted);

  [[nodiscard]] std::span<const std::span<std::byte>> parts() const noexcept {
    return {parts_.data(), parts_.size()};
  }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  /// Raises for a list.
  [[nodiscard]] std::span<std::byte> single() const;

  [[nodiscard]] std::vector<std::byte> copy() const;

  /// For an operation. This has to outlast it.
  template <class Byte>
  [[nodiscard]] buffer<Byte> as_buffer() const {
    if (parts_.size() == 1) {
      const auto whole = std::span<Byte>{parts_.front()};
      return whole;
    }
    const auto spans = std::vector<std::span<Byte>>(parts_.begin(), parts_.end());
    return checked(buffer_list<Byte>::of(spans));
  }

private:
  struct view : Py_buffer {
    view() noexcept : Py_buffer{} {}
    view(const view&) = delete;
    view& operator=(const view&) = delete;
    ~view() { call_python(PyBuffer_Release, this); }
  };

  void add(py::handle given, use wanted, view& into);

  view first_;
  std::forward_list<view> listed_;
  boost::container::small_vector<std::span<std::byte>, 1> parts_;
  std::size_t size_ = 0;
};

/// A memoryview of `bytes`, which keeps `owner` until it and all that was made from it are gone.
[[nodiscard]] py::memoryview view_of(std::span<const std::byte> bytes, use allowed,
                                     std::shared_ptr<const void> owner);

[[nodiscard]] py::memoryview view_of(parcel bytes);

/// The rows of a list of ranges, which Python has made a buffer of 64-bit integers.
class range_table {
public:
  /// Raises if there are too many rows, or a number is negative.
  range_table(py::handle numbers, std::size_t columns);

  [[nodiscard]] std::size_t rows() const noexcept { return rows_; }
  [[nodiscard]] std::size_t at(std::size_t row, std::size_t column) const noexcept;

private:
  pinned numbers_;
  std::size_t columns_;
  std::size_t rows_;
};

void define_buffers(py::module_& module);

} // namespace weft::python
