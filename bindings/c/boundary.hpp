// Where C meets C++: arguments are checked on the way in, and failures become a status on the way
// out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include <weft/weft.h>
#include <weft/buffer.hpp>
#include <weft/error.hpp>
#include <weft/options.hpp>

namespace weft::detail::c {

/// Keeps the failure for weft_last_error, and gives its status.
weft_status report(const error& why) noexcept;

/// The same for the exception that is being handled.
weft_status report_exception();

/// Runs the body of an exported function. The body gives a result<>, or nothing, or throws.
template <class Body>
[[nodiscard]] weft_status guarded(const Body& body) {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
    } else if (const result<> outcome = body(); !outcome) {
      return report(outcome.error());
    }
    return WEFT_OK;
  } catch (...) {
    return report_exception();
  }
}

/// Throws `invalid_argument`, with the sentence "`name` `problem`".
[[noreturn]] void reject(std::string_view name, std::string_view problem);

template <class T>
[[nodiscard]] T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) {
    reject(name, "is NULL");
  }
  return *pointer;
}

[[nodiscard]] inline std::string_view text_of(const char* text, std::string_view name) {
  return &required(text, name);
}

/// An empty array may be NULL.
template <class T>
[[nodiscard]] std::span<T> array_of(T* first, std::size_t count, std::string_view name) {
  if (count > PTRDIFF_MAX / sizeof(T)) { // NOLINT(bugprone-sizeof-expression): T may be a pointer.
    reject(name, "has an impossible size");
  }
  return count == 0 ? std::span<T>{} : std::span<T>{&required(first, name), count};
}

/// A list of ranges, which is refused before it is read if it is longer than any function takes.
template <class T>
[[nodiscard]] std::span<T> list_of(T* first, std::size_t count, std::string_view name) {
  if (count > max_transfer_ranges) {
    throw tl::bad_expected_access{
        error{errc::limit_reached, "a list has at most 1,500,000 ranges"}};
  }
  return array_of(first, count, name);
}

[[nodiscard]] inline std::span<const std::byte> source_of(const void* bytes, std::size_t size) {
  return array_of(static_cast<const std::byte*>(bytes), size, "bytes");
}

[[nodiscard]] inline std::span<std::byte> buffer_of(void* bytes, std::size_t size) {
  return array_of(static_cast<std::byte*>(bytes), size, "buffer");
}

/// WEFT_FOREVER, and all that is nearly as long, becomes a time that cannot overflow a clock.
[[nodiscard]] duration duration_of(std::uint64_t nanoseconds) noexcept;

/// Copies as much as fits, with a NUL, and says `truncated` unless that was all.
[[nodiscard]] result<> copy_text(std::string_view text, char* target, std::size_t capacity);

/// The start of every handle. It tells a handle from one of another type.
template <std::uint64_t Mark>
struct marked {
  static constexpr auto own_mark = Mark;
  std::uint64_t mark = Mark;
};

template <class Handle>
[[nodiscard]] bool is_handle(const Handle* handle) noexcept {
  return handle != nullptr && handle->mark == Handle::own_mark;
}

template <class Handle>
[[nodiscard]] Handle& open(Handle* handle) {
  if (!is_handle(&required(handle, Handle::noun))) {
    reject(Handle::noun, "is not a handle of that type");
  }
  return *handle;
}

/// Makes a handle of what `make` gives. `out` is checked first, and is NULL after a failure.
template <class Handle, class Make>
[[nodiscard]] weft_status create(Handle** out, const Make& make) {
  return guarded([&] {
    required(out, "the place for the new handle") = nullptr;
    *out = new Handle{{}, make()};
  });
}

template <class Handle>
[[nodiscard]] weft_status destroy(Handle* handle) {
  return guarded([&] { delete (handle == nullptr ? nullptr : &open(handle)); });
}

} // namespace weft::detail::c
