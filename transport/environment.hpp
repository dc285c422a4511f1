#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "memreg/watch_queue.hpp"
#include "transport/link.hpp"
#include "transport/network.hpp"

namespace weft::detail {

/// All that a runtime takes from the machine: time, I/O and chance. A simulation puts its own here
/// and runs the rest unchanged. Any thread.
class environment : public interface {
public:
  [[nodiscard]] virtual result<std::unique_ptr<reactor>> make_reactor() = 0;
  [[nodiscard]] virtual network& net() = 0;

  /// A new domain's ports of one kind. If there are none, the error gives the reason and remedy.
  [[nodiscard]] virtual result<std::vector<std::shared_ptr<port>>> open_ports(
      transport kind, const runtime_options& options) = 0;

  [[nodiscard]] virtual result<std::unique_ptr<watch_queue>> open_watch_queue() = 0;

  [[nodiscard]] virtual std::uint64_t random() = 0;
};

[[nodiscard]] std::shared_ptr<environment> make_system_environment();

} // namespace weft::detail
