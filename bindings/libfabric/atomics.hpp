// fi_atomic(3). Each word of a vector is one of weft's atomics.
#pragma once

#include <cstdint>
#include <span>

#include "operations.hpp"

namespace weft::libfabric {

enum class atomic_family : std::uint8_t { plain, fetching, comparing };

/// 4 or 8, or 0 if weft has no such atomic.
[[nodiscard]] std::size_t atomic_word_bytes(atomic_family family, fi_datatype type,
                                            fi_op op) noexcept;

/// `compared` and `results` are empty for a family that has none.
[[nodiscard]] ssize_t apply_atomics(fid_ep* self, atomic_family family,
                                    const fi_msg_atomic& message, std::span<const fi_ioc> compared,
                                    std::span<const fi_ioc> results, call_flags flags);

} // namespace weft::libfabric
