#pragma once

#include <string>

namespace weft::detail {

class domain_state;

/// A node_status in the form that query_status reads. Any thread.
[[nodiscard]] std::string packed_status(domain_state& listening);

} // namespace weft::detail
