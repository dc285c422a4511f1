#include "switchboard.hpp"

#include <bit>
#include <thread>

#include <caf/actor_config.hpp>
#include <caf/actor_registry.hpp>
#include <caf/make_actor.hpp>

#include "base/failure.hpp"
#include "remote_actor.hpp"

namespace weft::detail::remote {
namespace {

constexpr std::size_t max_spare_buffer_bytes = std::size_t{64} << 10U;

/// While an envelope is being read: the way to the nodes that its handles name.
thread_local const neighbour_ptr* telling_neighbour = nullptr;

/// Tells whoever waits for a letter, or sent it, that it is lost.
void report_loss(const caf::strong_actor_ptr& sender, const caf::strong_actor_ptr& receiver,
                 caf::message_id id, const caf::error& why) {
  if (id.is_request()) {
    return tell(sender, id.response_id(), why);
  }
  if (id.is_response()) {
    tell(receiver, id, why);
  }
  tell(sender, caf::make_message_id(),
       undelivered{caf::actor_cast<caf::actor_addr>(receiver), why});
}

} // namespace

switchboard::switchboard(caf::actor_system& system, domain node, const middleman_options& options)
    : system_{&system},
      node_{std::move(node)},
      max_message_bytes_{options.max_message_bytes},
      routes_{system, options, *this},
      proxies_{system, *this},
      standby_{options.standby_worker ? std::make_unique<standby_worker>(system) : nullptr} {}

void switchboard::detach() {
  standby_.reset();
  proxies_.clear();
}

void switchboard::attach() {
  const auto supply = [this](const endpoint& peer, std::size_t size) -> result<receive_buffer> {
    if (size - envelope::max_overhead_bytes > max_message_bytes_) {
      peer.close(duration::zero());
      return fail(errc::message_too_large);
    }
    const auto bytes = std::make_shared_for_overwrite<std::byte[]>(size); // NOLINT(*-c-arrays)
    return receive_buffer{{bytes.get(), size}, bytes};
  };
  node_.on_message(
      middleman_message_id, [this](message arrived) { routes_.receive(arrived); }, supply);
}

void switchboard::later(std::function<void()> work) {
  // If the runtime is ending, every proxy is about to exit anyway.
  std::ignore =
      node_.after(duration::zero(), [work = std::move(work)](const result<>& /*any*/) { work(); });
}

caf::strong_actor_ptr switchboard::find(const caf::node_id& node, caf::actor_id id) {
  if (node == system_->node()) {
    return find_local(id);
  }
  return id != 0 && routes_.find(routes_.name_of(node)) ? proxies_.get_or_put(node, id) : nullptr;
}

caf::strong_actor_ptr switchboard::find_local(caf::actor_id id) {
  if (id == spawn_server_id) {
    return system_->spawn_serv();
  }
  if (auto found = system_->registry().get(id)) {
    return found;
  }
  auto lock = std::unique_lock{mutex_};
  if (const auto found = unregistered_.find(id); found != unregistered_.end()) {
    return found->second;
  }
  lock.unlock();
  return system_->registry().get(id); // It may have just been moved there.
}

caf::strong_actor_ptr switchboard::make_proxy(caf::node_id node, caf::actor_id id) {
  auto way = routes_.find(routes_.name_of(node),
                          telling_neighbour != nullptr ? *telling_neighbour : nullptr);
  if (!way) {
    way = std::make_shared<route>(node, "", nullptr);
  }
  auto config = caf::actor_config{};
  auto proxy = caf::make_actor<remote_actor, caf::strong_actor_ptr>(id, node, system_, config,
                                                                    shared_from_this(), way);
  if (!way->send({.kind = envelope_kind::monitor, .receiver = id}) && !way->via()) {
    later([this, node, id] { proxies_.erase(node, id); }); // The registry is locked now.
  }
  return proxy;
}

bool switchboard::send_letter(route& way, caf::abstract_actor& receiver,
                              caf::mailbox_element& letter, bool needs_room) {
  // Taken and not borrowed, since saving a handle can end an actor, which then sends too.
  thread_local auto spare = byte_buffer{};
  auto bytes = std::exchange(spare, {});
  auto why = save_content(*system_, bytes, letter);
  if (!why && bytes.size() > max_message_bytes_) {
    why = make_error(caf::sec::invalid_argument, "a message of " + std::to_string(bytes.size()) +
                                                     " bytes is past max_message_bytes");
  }
  const auto& sender = letter.sender;
  if (why) {
    report_loss(sender, caf::strong_actor_ptr{receiver.ctrl()}, letter.mid, why);
    return false;
  }
  if (const auto next = needs_room ? way.via() : nullptr) {
    const auto thread = std::hash<std::thread::id>{}(std::this_thread::get_id());
    next->make_room(sender ? sender->id() : thread, bytes.size());
  }
  auto from = std::string{};
  if (sender && sender->node() != system_->node()) {
    from = routes_.name_of(sender->node());
  } else if (sender) {
    system_->registry().put(sender->id(), sender);
  }
  const bool is_sent = way.send({.sender = sender ? sender->id() : 0,
                                 .receiver = receiver.id(),
                                 .id = letter.mid.integer_value(),
                                 .from = from,
                                 .body = std::as_bytes(std::span{bytes})});
  if (!is_sent) {
    bounce(sender, letter.mid);
  }
  if (bytes.capacity() <= max_spare_buffer_bytes) {
    bytes.clear();
    spare = std::move(bytes);
  }
  return is_sent;
}

void switchboard::send_link(route& way, envelope_kind kind, caf::abstract_actor& local,
                            caf::actor_id other) {
  if (local.node() != system_->node()) {
    return;
  }
  // CAF's registry would lock the actor, which is locked already.
  const auto handle = caf::strong_actor_ptr{local.ctrl()};
  if (auto lock = std::unique_lock{mutex_};
      kind == envelope_kind::link && unregistered_.emplace(local.id(), handle).second) {
    lock.unlock();
    later([this, handle] {
      system_->registry().put(handle->id(), handle);
      const auto moving = std::scoped_lock{mutex_};
      unregistered_.erase(handle->id());
    });
  }
  way.send({.kind = kind, .sender = local.id(), .receiver = other});
}

void switchboard::send_down(route& way, caf::actor_id ended, caf::error reason) {
  auto bytes = byte_buffer{};
  if (save(*system_, bytes, reason) || bytes.size() > max_message_bytes_) {
    bytes.clear(); // The other node makes that an unknown reason.
  }
  way.send({.kind = envelope_kind::down, .sender = ended, .body = std::as_bytes(std::span{bytes})});
}

void switchboard::on_envelope(const envelope& arrived, const route_ptr& origin,
                              const neighbour_ptr& source) {
  telling_neighbour = &source;
  const auto forget = std::unique_ptr<const neighbour_ptr, void (*)(const neighbour_ptr*)>{
      &source, [](const neighbour_ptr* /*unused*/) { telling_neighbour = nullptr; }};
  if (arrived.kind == envelope_kind::message) {
    return deliver(arrived, origin);
  }
  if (!origin) {
    return;
  }
  if (arrived.kind == envelope_kind::monitor) {
    watch(arrived.receiver, origin);
  } else if (arrived.kind == envelope_kind::down) {
    auto reason = caf::error{};
    if (load(*system_, &proxies_, arrived.body, reason)) {
      reason = make_error(caf::exit_reason::unknown);
    }
    proxies_.erase(origin->node(), arrived.sender, std::move(reason));
  } else if (arrived.kind == envelope_kind::link || arrived.kind == envelope_kind::unlink) {
    if (const auto local = find_local(arrived.receiver); local && arrived.sender != 0) {
      remote_actor::mirror_link(*local->get(), proxies_.get_or_put(origin->node(), arrived.sender),
                                arrived.kind == envelope_kind::link);
    }
  }
}

void switchboard::deliver(const envelope& arrived, const route_ptr& origin) {
  const auto id = caf::make_message_id(arrived.id);
  const auto sender = arrived.sender == 0 ? nullptr
                      : origin            ? proxies_.get_or_put(origin->node(), arrived.sender)
                                          : find_local(arrived.sender);
  const auto receiver = find_local(arrived.receiver);
  if (!receiver) {
    return bounce(sender, id);
  }
  if (auto letter = load_letter(*system_, proxies_, arrived.body, sender, id)) {
    receiver->enqueue(std::move(*letter), standby_.get());
  } else {
    report_loss(sender, receiver, id, letter.error());
  }
}

void switchboard::watch(caf::actor_id id, const route_ptr& watcher) {
  const auto watched = find_local(id);
  if (!watched) {
    return send_down(*watcher, id, make_error(caf::exit_reason::unknown));
  }
  auto lock = std::unique_lock{mutex_};
  const auto [entry, is_first] = watchers_.try_emplace(id);
  if (auto& nodes = entry->second;
      nodes.insert(watcher).second && std::has_single_bit(nodes.size())) {
    std::erase_if(nodes, [](const auto& each) { return each.expired(); });
  }
  lock.unlock();
  if (is_first) {
    watched->get()->attach_functor([weak = weak_from_this(), id](const caf::error& reason) {
      if (const auto self = weak.lock()) {
        self->tell_watchers(id, reason);
      }
    });
  }
}

void switchboard::tell_watchers(caf::actor_id ended, const caf::error& reason) {
  auto lock = std::unique_lock{mutex_};
  const auto entry = watchers_.extract(ended);
  lock.unlock();
  for (const auto& watcher : entry.mapped()) {
    if (const auto way = watcher.lock()) {
      send_down(*way, ended, reason);
    }
  }
}

void switchboard::watch_node(const caf::node_id& node, const caf::actor_addr& observer,
                             std::function<void()> lost) {
  auto lock = std::unique_lock{mutex_};
  if (routes_.find(routes_.name_of(node))) {
    node_watchers_[node].emplace(observer, std::move(lost));
  } else if (node != system_->node()) {
    lock.unlock();
    lost();
  }
}

void switchboard::unwatch_node(const caf::node_id& node, const caf::actor_addr& observer) {
  const auto lock = std::scoped_lock{mutex_};
  if (const auto found = node_watchers_.find(node); found != node_watchers_.end()) {
    std::ignore = found->second.extract(observer);
  }
}

void switchboard::on_node_lost(const caf::node_id& node) {
  proxies_.erase(node);
  auto lock = std::unique_lock{mutex_};
  const auto entry = node_watchers_.extract(node);
  lock.unlock();
  if (entry) {
    for (const auto& [observer, lost] : entry.mapped()) {
      lost();
    }
  }
}

} // namespace weft::detail::remote
