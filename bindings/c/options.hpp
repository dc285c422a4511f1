// Reads the lists of weft_option. Each function throws at a key that is not its own.
#pragma once

#include <weft/weft.hpp>

#include "handles.hpp"

namespace weft::detail::c {

struct operation_settings {
  operation_options options{};
  bool waits_for_room = false;
  bool until_buffer_free = false;
};

[[nodiscard]] operation_settings read_operation_options(const weft_option* list);
[[nodiscard]] connect_options read_connect_options(const weft_option* list);
[[nodiscard]] region_options read_region_options(const weft_option* list, std::uint32_t access);
[[nodiscard]] grant_options read_grant_options(const weft_option* list);
[[nodiscard]] rights rights_of(std::uint32_t access);

} // namespace weft::detail::c
