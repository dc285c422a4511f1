#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"

/// libFuzzer's own mutation. Gives the new size.
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

namespace weft::detail::fuzz {

using byte_vector = std::vector<std::byte>;
using corpus = std::vector<std::string>;

struct target {
  std::string_view name;
  void (*run)(std::string_view input);
  corpus (*seeds)(); ///< Made with weft's own encoders, so that they follow the protocol.
  bool takes_script = false;
};

extern const target addresses_target;
extern const target datagrams_target;
extern const target descriptors_target;
extern const target frames_target;
extern const target greeting_target;
extern const target keys_target;
extern const target ring_target;
extern const target services_target;
extern const target envelopes_target;

/// Aborts, which libFuzzer reports as a finding, unless `promise` holds.
void require(bool holds, const char* promise);

/// Reads every byte, so that AddressSanitizer checks them.
void touch(const_bytes bytes);

/// An error's text goes to logs and terminals, so a peer's bytes must be escaped in it.
void require_printable(std::string_view text);

[[nodiscard]] inline const_bytes bytes_of_text(std::string_view text) noexcept {
  return std::as_bytes(std::span{text});
}

[[nodiscard]] inline std::string_view text_of_bytes(const_bytes bytes) noexcept {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

} // namespace weft::detail::fuzz
