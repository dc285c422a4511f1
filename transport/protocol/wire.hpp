#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/bytes.hpp"

// Packs the structs of the handshake. A struct lists its members once, in `fields(archive)`.
// Numbers are little-endian, and a string is a 16-bit length and its bytes.

namespace weft::detail {

class wire_writer {
public:
  template <class... Fields>
  void operator()(const Fields&... fields) {
    (write(fields), ...);
  }

  /// Fields that release 0.1 does not send.
  template <class... Fields>
  void newer(const Fields&... fields) {
    (write(fields), ...);
  }

  std::string bytes;

private:
  template <class T>
  void write(const T& value) {
    if constexpr (std::same_as<T, std::string>) {
      write(static_cast<std::uint16_t>(value.size()));
      bytes += value;
    } else {
      static_assert(std::has_unique_object_representations_v<T>);
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    }
  }
};

class wire_reader {
public:
  explicit wire_reader(std::string_view bytes) noexcept : rest_{bytes} {}

  template <class... Fields>
  void operator()(Fields&... fields) {
    (read(fields), ...);
  }

  /// They keep their values if the bytes end before them.
  template <class... Fields>
  void newer(Fields&... fields) {
    if (!at_end()) {
      (read(fields), ...);
    }
  }

  /// Whether every field was there. Bytes after the last are a later version's, and are ignored.
  [[nodiscard]] bool whole() const noexcept { return whole_; }

  [[nodiscard]] bool at_end() const noexcept { return rest_.empty(); }

private:
  template <class T>
  void read(T& value) {
    if constexpr (std::same_as<T, std::string>) {
      auto size = std::uint16_t{};
      read(size);
      value = take(size);
    } else if constexpr (std::same_as<T, bool>) {
      auto byte = std::uint8_t{};
      read(byte);
      value = byte != 0;
    } else if (const auto bytes = take(sizeof value); whole_) {
      value = load<T>(reinterpret_cast<const std::byte*>(bytes.data()));
    }
  }

  std::string_view take(std::size_t size) noexcept {
    whole_ = whole_ && size <= rest_.size();
    const auto taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view rest_;
  bool whole_ = true;
};

template <class T>
[[nodiscard]] std::string pack(T value) {
  auto writer = wire_writer{};
  value.fields(writer);
  return std::move(writer.bytes);
}

template <class T>
[[nodiscard]] std::optional<T> unpack(std::string_view bytes) {
  auto reader = wire_reader{bytes};
  auto value = T{};
  value.fields(reader);
  return reader.whole() ? std::optional{std::move(value)} : std::nullopt;
}

} // namespace weft::detail
