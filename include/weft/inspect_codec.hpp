#pragma once

#include <cstddef>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include <caf/binary_deserializer.hpp>
#include <caf/binary_serializer.hpp>
#include <caf/config.hpp>
#include <caf/error.hpp>

#include <weft/codec.hpp>

namespace weft {

/// A codec for a type that has CAF's `inspect` and a default constructor:
///
///     template <>
///     struct weft::codec<order> : weft::inspect_codec<order> {};
///
/// It has no actor system, so the type cannot hold actor handles. CAF 0.17 and 1.x write different
/// bytes.
template <class T>
struct inspect_codec {
  /// Throws std::invalid_argument for a value that `inspect` turns down.
  static auto encode(const T& value) {
#if CAF_MAJOR_VERSION >= 1
    auto bytes = caf::byte_buffer{};
    auto sink = caf::binary_serializer{bytes};
    const auto why = sink.apply(value) ? caf::error{} : cause_of(sink);
#else
    auto bytes = std::vector<char>{};
    auto sink = caf::binary_serializer{nullptr, bytes};
    const auto why = sink(const_cast<T&>(value)); // NOLINT(*-const-cast): it only reads.
#endif
    if (why) {
      throw std::invalid_argument{"a value does not encode: " + to_string(why)};
    }
    return bytes;
  }

  static result<T> decode(std::span<const std::byte> bytes) {
    auto value = T{};
#if CAF_MAJOR_VERSION >= 1
    auto source = caf::binary_deserializer{bytes.data(), bytes.size()};
    const auto why = source.apply(value) ? caf::error{} : cause_of(source);
#else
    auto source = caf::binary_deserializer{nullptr, reinterpret_cast<const char*>(bytes.data()),
                                           bytes.size()};
    const auto why = source(value);
#endif
    if (why) {
      return malformed(to_string(why));
    }
    if (source.remaining() != 0) {
      return malformed(std::to_string(source.remaining()) + " bytes are left over");
    }
    return value;
  }

private:
  /// An `inspect` may fail without saying why.
  static caf::error cause_of(const auto& inspector) {
    return inspector.get_error() ? inspector.get_error() : make_error(caf::sec::invalid_argument);
  }
};

} // namespace weft
