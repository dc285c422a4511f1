#include "remote_actor.hpp"

#include <caf/default_attachable.hpp>
#include <caf/system_messages.hpp>

#include "switchboard.hpp"

namespace weft::detail::remote {
namespace {

thread_local const caf::abstract_actor* mirrored_proxy = nullptr;

} // namespace

remote_actor::remote_actor(caf::actor_config& config, std::shared_ptr<switchboard> board,
                           route_ptr way)
    : stand_in{config}, board_{std::move(board)}, route_{std::move(way)} {}

void remote_actor::mirror_link(caf::abstract_actor& local, const caf::strong_actor_ptr& proxy,
                               bool is_linked) {
  mirrored_proxy = proxy->get();
#if CAF_MAJOR_VERSION >= 1
  is_linked ? local.link_to(proxy) : local.unlink_from(proxy);
#else
  is_linked ? local.add_link(proxy->get()) : local.remove_link(proxy->get());
#endif
  mirrored_proxy = nullptr;
}

bool remote_actor::add_backlink(caf::abstract_actor* other) {
  const bool is_new = stand_in::add_backlink(other);
  if (is_new && mirrored_proxy != this) {
    board_->send_link(*route_, envelope_kind::link, *other, id());
  }
  return is_new;
}

bool remote_actor::remove_backlink(caf::abstract_actor* other) {
  const bool was_linked = stand_in::remove_backlink(other);
  if (was_linked && mirrored_proxy != this) {
    board_->send_link(*route_, envelope_kind::unlink, *other, id());
  }
  return was_linked;
}

bool remote_actor::is_from_own_link(const caf::exit_msg& exit) {
  const auto source = caf::actor_cast<caf::strong_actor_ptr>(exit.source);
  if (!exit.source || (source && !source->get()->getf(is_terminated_flag))) {
    return false;
  }
  return detach(caf::default_attachable::observe_token{exit.source,
                                                       caf::default_attachable::link}) != 0;
}

bool remote_actor::pass_on(caf::mailbox_element_ptr letter) {
  if (mirrored_proxy == this) {
    return false; // The exit of an actor that has just ended. Its `down` says as much.
  }
  if (getf(is_terminated_flag)) {
    remote::bounce(letter->sender, letter->mid);
    return false;
  }
  auto& content = letter->content();
  if (!content.match_elements<caf::exit_msg>()) {
    return board_->send_letter(*route_, *this, *letter, true);
  }
  if (const auto& exit = content.get_as<caf::exit_msg>(0); is_from_own_link(exit)) {
    // The other node has this link too, to its proxy. So that exits, and only once.
    board_->send_down(*route_, exit.source.id(), exit.reason);
    return true;
  }
  return board_->send_letter(*route_, *this, *letter, false); // CAF may hold an actor's lock.
}

} // namespace weft::detail::remote
