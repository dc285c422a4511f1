#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstring>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include <weft/pending.hpp>

namespace weft {

/// How a type travels. To add one, specialise it:
///
///     template <>
///     struct weft::codec<order> {
///       static std::string encode(const order& value);
///       static weft::result<order> decode(std::span<const std::byte> bytes);
///     };
///
/// encode() gives any contiguous range of bytes or characters: one that owns them, or a view into
/// `value`. decode() gets a peer's bytes, which may be anything and are gone when it returns. Its
/// error, or what it throws, fails that one payload with `malformed_payload`.
template <class T>
struct codec;

/// For a codec's decode().
[[nodiscard]] inline tl::unexpected<error> malformed(std::string why) {
  return tl::unexpected{error{errc::malformed_payload, std::move(why)}};
}

namespace detail {

/// Its bytes are its value. Pointers and views are left out, since they mean nothing to a peer.
template <class T>
concept plain_value = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> &&
                      !std::is_member_pointer_v<T> && !std::ranges::view<T> && !std::is_array_v<T>;

template <class T>
concept plain_container = !std::is_trivially_copyable_v<T> && std::ranges::contiguous_range<T> &&
                          plain_value<std::ranges::range_value_t<T>> &&
                          requires(T& container) { container.resize(std::size_t{}); };

} // namespace detail

/// Numbers, enums, and structs of those, as they lie in memory. Both ends must agree on the layout,
/// and padding travels too.
template <detail::plain_value T>
struct codec<T> {
  static constexpr std::size_t size = std::is_empty_v<T> ? 0 : sizeof(T);

  static std::span<const std::byte> encode(const T& value) noexcept {
    return std::as_bytes(std::span{&value, 1}).first(size);
  }

  static result<T> decode(std::span<const std::byte> bytes) {
    if (bytes.size() != size) [[unlikely]] {
      return malformed("it has " + std::to_string(bytes.size()) + " bytes, and the type " +
                       std::to_string(size));
    }
    if constexpr (std::same_as<T, bool>) {
      return bytes.front() != std::byte{0};
    } else {
      auto copy = std::array<std::byte, sizeof(T)>{};
      if constexpr (size != 0) {
        std::memcpy(copy.data(), bytes.data(), size);
      }
      return std::bit_cast<T>(copy);
    }
  }
};

/// Strings, and vectors of bytes or of other plain values.
template <detail::plain_container T>
struct codec<T> {
  using element = std::ranges::range_value_t<T>;

  static std::span<const std::byte> encode(const T& value) noexcept {
    return std::as_bytes(std::span{value});
  }

  static result<T> decode(std::span<const std::byte> bytes) {
    if (bytes.size() % sizeof(element) != 0) {
      return malformed("its " + std::to_string(bytes.size()) + " bytes are not whole elements of " +
                       std::to_string(sizeof(element)));
    }
    auto value = T{};
    value.resize(bytes.size() / sizeof(element));
    std::ranges::copy(bytes, std::as_writable_bytes(std::span{value}).begin());
    return value;
  }
};

template <class T>
concept encodable = requires(const T& value, std::span<const std::byte> bytes) {
  { codec<T>::encode(value) } -> std::ranges::contiguous_range;
  { codec<T>::decode(bytes) } -> std::convertible_to<result<T>>;
};

namespace detail {

[[gnu::noinline]] inline tl::unexpected<error> undecodable(const char* what, const char* name,
                                                           const std::string& why) {
  return malformed(std::string{"the "} + what + (name != nullptr ? " of " : "") +
                   (name != nullptr ? name : "") + " does not decode: " + why);
}

template <class T>
[[nodiscard]] inline result<T> try_decode(std::span<const std::byte> bytes) {
  if constexpr (std::is_void_v<T>) {
    return bytes.empty() ? result<>{} : malformed("it should be empty");
  } else {
    try {
      return codec<T>::decode(bytes);
    } catch (const std::exception& thrown) {
      return malformed(thrown.what());
    }
  }
}

/// `what` and `name`, which may be null, are for the error: "the reply of kv.get".
template <class T>
[[nodiscard]] inline result<T> decode(std::span<const std::byte> bytes, const char* what,
                                      const char* name) {
  auto value = try_decode<T>(bytes); // The one object that is returned, so it is never moved.
  if (!value) [[unlikely]] {
    value.error() = undecodable(what, name, value.error().message()).value();
  }
  return value;
}

/// A value's bytes. As with a weft::buffer, those of a temporary are kept, and any other's stay
/// where they are. A few are kept without an allocation.
class encoded {
public:
  // NOLINTNEXTLINE(*-member-init): only the bytes that are filled are read.
  template <class Value, class T = std::remove_cvref_t<Value>>
  encoded(std::in_place_t /*unused*/, Value&& value) {
    auto bytes = codec<T>::encode(value);
    constexpr bool is_view = std::ranges::borrowed_range<decltype(bytes)>;
    const auto seen = std::as_bytes(std::span{bytes});
    if (is_view && std::is_lvalue_reference_v<Value>) {
      outside_.bytes = seen;
    } else if (seen.size() <= inside_.size()) {
      inside_size_ = seen.size();
      std::ranges::copy(seen, inside_.begin());
    } else if constexpr (!is_view) { // NOLINT(bugprone-branch-clone): it sees discarded branches.
      const auto kept = std::make_shared<decltype(bytes)>(std::move(bytes));
      keep(std::as_bytes(std::span{*kept}), kept);
    } else if constexpr (!std::is_lvalue_reference_v<Value>) {
      const auto kept = std::make_shared<T>(std::forward<Value>(value));
      keep(std::as_bytes(std::span{codec<T>::encode(*kept)}), kept);
    }
  }

  /// Valid for as long as this object is.
  [[nodiscard]] std::span<const std::byte> bytes() const noexcept {
    return inside_size_ != 0 ? std::span{inside_}.first(inside_size_) : outside_.bytes;
  }

  [[nodiscard]] const std::shared_ptr<void>& owner() const noexcept { return outside_.owner; }

  /// One that does not need this object.
  [[nodiscard]] buffer<const std::byte> detached() const {
    if (inside_size_ == 0) {
      return outside_;
    }
    const auto copy = std::make_shared<decltype(inside_)>();
    auto made = buffer<const std::byte>{std::span{*copy}.first(inside_size_)};
    std::ranges::copy(bytes(), copy->begin());
    made.owner = copy;
    return made;
  }

  /// Has `operation` send these bytes, from where they are now.
  template <class T>
  const pending<T>& lend_to(pending<T>& operation) const noexcept {
    operation.request_.local.bytes = bytes();
    operation.request_.local.owner = outside_.owner;
    return operation;
  }

  template <class T>
  const pending<T>& give_to(pending<T>& operation) const {
    operation.request_.local = detached();
    return operation;
  }

private:
  void keep(std::span<const std::byte> bytes, std::shared_ptr<void> owner) noexcept {
    outside_.bytes = bytes;
    outside_.owner = std::move(owner);
  }

  buffer<const std::byte> outside_;
  std::size_t inside_size_ = 0;
  std::array<std::byte, 256> inside_;
};

/// An lvalue of the very type is passed on. Anything else becomes a temporary.
template <class T, class Value>
[[nodiscard]] encoded encode(Value&& value) {
  if constexpr (std::same_as<std::remove_cvref_t<Value>, T>) {
    return {std::in_place, std::forward<Value>(value)};
  } else {
    using given = std::remove_cvref_t<Value>;
    static_assert(
        !std::is_arithmetic_v<given> || !std::is_integral_v<T> ||
            (std::is_integral_v<given> && sizeof(given) <= std::max(sizeof(T), sizeof(int))),
        "the value may not fit the method's type: cast it");
    T converted = std::forward<Value>(value);
    return {std::in_place, std::move(converted)};
  }
}

} // namespace detail
} // namespace weft
