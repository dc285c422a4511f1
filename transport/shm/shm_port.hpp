#pragma once

#include <memory>

#include "transport/link.hpp"

namespace weft::detail {

[[nodiscard]] transport_report probe_shm();
[[nodiscard]] std::shared_ptr<port> make_shm_port();

} // namespace weft::detail
