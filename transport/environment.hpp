#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "memreg/watch_queue.hpp"
#include "transport/link.hpp"
#include "transport/network.hpp"

namespace weft::detail {

struct port_news {
  std::shared_ptr<port> source;
  port_event event;
  std::shared_ptr<pinner> device{}; ///< The one that has come or gone with it, if any.
};

/// The one reader of the events of a domain's devices. One thread at a time.
class port_monitor : public interface {
public:
  /// Readable when there may be news.
  [[nodiscard]] virtual io_handle handle() const noexcept = 0;

  /// A port outlasts its device, and has a new one if a device of that name is added again.
  [[nodiscard]] virtual std::vector<port_news> read() = 0;
};

/// What a new domain finds of the transports that it may use.
struct port_survey {
  std::vector<std::shared_ptr<port>> ports{};
  std::map<transport, error> unusable{}; ///< Each gives the reason and the remedy.
  std::unique_ptr<port_monitor> monitor{};
};

/// All that a runtime takes from the machine: time, I/O and chance. A simulation puts its own here
/// and runs the rest unchanged. Any thread.
class environment : public interface {
public:
  [[nodiscard]] virtual result<std::unique_ptr<reactor>> make_reactor() = 0;
  [[nodiscard]] virtual network& net() = 0;

  [[nodiscard]] virtual port_survey open_ports(const runtime_options& options) = 0;

  [[nodiscard]] virtual result<std::unique_ptr<watch_queue>> open_watch_queue() = 0;

  [[nodiscard]] virtual std::uint64_t random() = 0;
  [[nodiscard]] secret new_secret() { return {random(), random()}; }
};

[[nodiscard]] std::shared_ptr<environment> make_system_environment();

} // namespace weft::detail
