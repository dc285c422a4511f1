#pragma once

#include <memory>

#include "caf_versions.hpp"
#include "routing_table.hpp"

namespace weft::detail::remote {

class switchboard;

/// Stands for an actor of another node, and exits when that does or its node is lost.
class remote_actor final : public stand_in {
public:
  remote_actor(caf::actor_config& config, std::shared_ptr<switchboard> board, route_ptr way);

  /// Makes or ends a link because the other node has, and so does not tell that of it.
  static void mirror_link(caf::abstract_actor& local, const caf::strong_actor_ptr& proxy,
                          bool is_linked);

  // CAF calls these with both actors locked.
  bool add_backlink(caf::abstract_actor* other) override;
  bool remove_backlink(caf::abstract_actor* other) override;

private:
  bool pass_on(caf::mailbox_element_ptr letter) override;
  [[nodiscard]] bool is_from_own_link(const caf::exit_msg& exit);

  std::shared_ptr<switchboard> board_;
  route_ptr route_;
};

} // namespace weft::detail::remote
