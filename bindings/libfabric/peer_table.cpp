#include "peer_table.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace weft::libfabric {
namespace {

constexpr char channel_separator = '|';

void set_index(const weft::endpoint& source, fi_addr_t index) noexcept {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a number, so that it cannot dangle.
  source.set_context(reinterpret_cast<void*>(index + 1));
}

} // namespace

peer_table::peer_table(address_vector& addresses, const runtime& node)
    : addresses_{&addresses}, node_{&node} {
  const auto lock = std::scoped_lock{addresses_->mutex};
  addresses_->watchers.insert(this);
}

peer_table::~peer_table() {
  const auto lock = std::scoped_lock{addresses_->mutex};
  addresses_->watchers.erase(this);
  for (const auto& each : pages_) {
    delete each.load();
  }
}

result<socket_address> peer_table::listen(const socket_address& where) {
  const auto lock = std::scoped_lock{addresses_->mutex};
  return node_->listen(where.text()).map([&](const address& bound) {
    const auto name = where.with_port(bound.port).marked();
    own_name_ = name.text();
    return name;
  });
}

std::string peer_table::channel_with(const std::string& name) const {
  return name == own_name_
             ? ""
             : std::min(name, own_name_) + channel_separator + std::max(name, own_name_);
}

peer* peer_table::publish(fi_addr_t index, const std::string& name, peer& session) {
  auto& slots = pages_[index / page_slots];
  if (slots.load() == nullptr) {
    slots = new page{};
  }
  if (auto& slot = (*slots.load())[index % page_slots]; slot == nullptr) {
    published_.emplace(name, index);
    slot = &session;
  }
  return &session;
}

void peer_table::withdraw(const std::string& name) {
  for (auto [each, end] = published_.equal_range(name); each != end;
       each = published_.erase(each)) {
    (*pages_[each->second / page_slots].load())[each->second % page_slots] = nullptr;
  }
}

void peer_table::label(const std::string& name, const record& known) const {
  const auto index = addresses_->index_of(name);
  for (const auto& each : known.sessions) {
    set_index(each.in, index);
  }
  set_index(known.paused, index);
}

result<> peer_table::dial(const std::string& name, record& known) {
  return node_->connect(name, {.channel = channel_with(name)}).and_then([&](const auto& dialled) {
    const auto on_end = [this, name](const result<>& /*either*/) { handle_hello_sent(name); };
    return dialled.deliver(message_ids::hello, std::as_bytes(std::span{own_name_}))
        .then(on_end)
        .map([&] {
          auto& added = known.sessions.emplace_back();
          added.out = added.in = dialled;
          known.awaits_own_hello = true;
          label(name, known);
        });
  });
}

/// A directed receive needs the accepted end, so this waits for it.
result<> peer_table::dial_self() {
  const auto one_dial = std::scoped_lock{self_mutex_};
  if (const auto lock = std::scoped_lock{addresses_->mutex}; records_.contains(own_name_)) {
    return {};
  }
  return node_->connect(own_name_).and_then([&](const weft::endpoint& dialled) {
    return dialled.deliver(message_ids::hello, std::as_bytes(std::span{own_name_})).wait().map([&] {
      const auto lock = std::scoped_lock{addresses_->mutex};
      auto& known = records_[own_name_];
      auto& added = known.sessions.emplace_back();
      added.out = dialled;
      added.in = std::exchange(from_self_, {});
      label(own_name_, known);
    });
  });
}

peer* peer_table::find_or_dial(fi_addr_t index) {
  auto lock = std::unique_lock{addresses_->mutex};
  const auto* address = addresses_->find(index);
  if (address == nullptr) {
    return nullptr;
  }
  const auto name = address->text();
  auto dialled = result<>{};
  if (name == own_name_) {
    lock.unlock();
    dialled = dial_self();
    lock.lock();
  } else if (auto& known = records_[name]; known.sessions.empty()) {
    dialled = dial(name, known);
  }
  if (!dialled) {
    records_.erase(name);
    tell_user("cannot dial " + name + ": " + dialled.error().message());
    return nullptr;
  }
  return publish(index, name, records_.at(name).sessions.back());
}

void peer_table::handle_hello(const weft::endpoint& from, const std::string& name) {
  const auto lock = std::scoped_lock{addresses_->mutex};
  if (from.info().channel != channel_with(name)) {
    return; // It knows this endpoint by another address. Only receives from any source get its
            // messages.
  }
  if (name == own_name_) {
    from_self_ = from;
    return;
  }
  auto& known = records_[name];
  if (!known.sessions.empty() && known.sessions.back().out == from) {
    return;
  }
  if (known.awaits_own_hello) {
    // Both have dialled. Receives that were posted on this side's dial join the peer's session only
    // when the two have paired, and until then its messages would pass them by.
    known.paused = from;
    from.pause_delivery();
  } else {
    auto& added = known.sessions.emplace_back();
    added.out = added.in = from;
    withdraw(name);
  }
  label(name, known);
}

void peer_table::handle_hello_sent(const std::string& name) {
  const auto lock = std::scoped_lock{addresses_->mutex};
  if (const auto found = records_.find(name); found != records_.end()) {
    found->second.awaits_own_hello = false;
    std::exchange(found->second.paused, {}).resume_delivery();
  }
}

peer_table::ending peer_table::handle_end(const weft::endpoint& ended, bool is_orderly) {
  const auto lock = std::scoped_lock{addresses_->mutex};
  const auto channel = ended.info().channel;
  const auto lower = channel.substr(0, channel.find(channel_separator));
  const auto name = channel.empty() ? own_name_
                    : lower != own_name_
                        ? lower
                        : channel.substr(std::min(channel.size(), lower.size() + 1));
  const auto found = records_.find(name);
  if (found == records_.end()) {
    return ending::known;
  }
  auto& sessions = found->second.sessions;
  const auto session = std::ranges::find(sessions, ended, &peer::out);
  if (session == sessions.end() || session->has_ended.exchange(true)) {
    return ending::known;
  }
  session->has_failed = !is_orderly;
  const auto how = session->has_early_sends ? ending::after_early_sends : ending::plain;
  if (addresses_->index_of(name) == FI_ADDR_NOTAVAIL) {
    handle_remove(name);
  }
  return how;
}

void peer_table::handle_insert(const std::string& name) {
  if (const auto found = records_.find(name); found != records_.end()) {
    label(name, found->second);
  }
}

/// A live session stays, since its peer may go on sending.
void peer_table::handle_remove(const std::string& name) {
  withdraw(name);
  const auto found = records_.find(name);
  if (found == records_.end()) {
    return;
  }
  label(name, found->second);
  auto& sessions = found->second.sessions;
  if (addresses_->index_of(name) == FI_ADDR_NOTAVAIL) {
    sessions.remove_if([](const peer& each) { return each.has_ended.load(); });
  }
  if (sessions.empty()) {
    records_.erase(found);
  }
}

void peer_table::close_all() {
  const auto lock = std::scoped_lock{addresses_->mutex};
  for (const auto& [name, known] : records_) {
    for (const auto& each : known.sessions) {
      each.out.close();
    }
  }
}

} // namespace weft::libfabric
