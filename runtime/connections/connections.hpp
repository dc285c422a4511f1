#pragma once

#include <string_view>

#include "runtime/domain/domain_state.hpp"
#include "runtime/endpoint/endpoint_messages.hpp"

namespace weft::detail {

// How a domain listens, dials and admits its peers. Any thread.

[[nodiscard]] result<address> listen(domain_state& domain, std::string_view where);
[[nodiscard]] result<endpoint> connect(domain_state& domain, std::string_view where,
                                       const connect_options& options);

/// Hands a connection to the endpoint of the session that it asks for, which may be a new one.
/// After an error the peer has been refused, and `incoming` is unchanged.
[[nodiscard]] result<> admit(domain_state& domain, incoming_connection& incoming);

} // namespace weft::detail
