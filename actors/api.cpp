#include <stdexcept>

#include <weft/domain.hpp>
#include <weft/shard.hpp>

#include "actors/domain_state.hpp"
#include "base/exhaustion.hpp"

// The thin public handles: domain and shard.

namespace weft {
namespace {

using detail::set_up;

/// Runs a set-up while the domain cannot be closed.
template <class Step>
result<> while_in_use(detail::domain_state& home, const Step& step) {
  return set_up([&] { return home.use().and_then([&](const auto& /*held*/) { return step(); }); });
}

template <class Callback>
std::shared_ptr<const Callback> shared_if_set(Callback callback) {
  return callback ? std::make_shared<Callback>(std::move(callback)) : nullptr;
}

detail::event_loop& turnable(detail::event_loop& loop) {
  if (loop.threads() != threading::host_turned) [[unlikely]] {
    throw std::logic_error{"this shard has its own thread; ask for threading::host_turned"};
  }
  if (loop.is_turning_here()) [[unlikely]] {
    throw std::logic_error{"a shard cannot be turned from inside one of its own handlers"};
  }
  return loop;
}

} // namespace

domain::domain(std::shared_ptr<detail::domain_state> state) noexcept : state_{std::move(state)} {}

void domain::on_message(message_id id, message_handler handler, buffer_supplier supplier) const {
  using entry = detail::handler_table::entry;
  const auto added =
      handler ? std::make_shared<entry>(entry{std::move(handler), std::move(supplier)}) : nullptr;
  state_->change_handlers([&](detail::handler_table& table) {
    const auto index = static_cast<std::size_t>(id);
    table.by_id.resize(std::max(table.by_id.size(), index + 1));
    table.by_id[index] = added;
  });
}

void domain::on_call(message_id id, call_handler handler) const {
  const auto added = shared_if_set(std::move(handler));
  state_->change_handlers([&](detail::handler_table& table) {
    const auto index = static_cast<std::size_t>(id);
    table.calls.resize(std::max(table.calls.size(), index + 1));
    table.calls[index] = added;
  });
}

result<> domain::subscribe_messages(message_id id, subscriber<delivered_message> target) const {
  return while_in_use(*state_, [&] {
    return state_->inboxes()
        .subscribe(state_->node(), id, std::move(target))
        .map([&](auto handler) { on_message(id, std::move(handler)); });
  });
}

result<> domain::subscribe_calls(message_id id, subscriber<request> target) const {
  return while_in_use(*state_, [&] {
    return state_->inboxes()
        .subscribe(state_->node(), id, std::move(target))
        .map([&](auto handler) { on_call(id, std::move(handler)); });
  });
}

result<> domain::subscribe_events(subscriber<endpoint_event> target) const {
  return while_in_use(*state_, [&] {
    return state_->inboxes().subscribe(state_->node(), std::move(target)).map([&](auto handler) {
      on_event(std::move(handler));
    });
  });
}

result<> domain::bind(const bindings& wanted) const {
  return set_up([&] { return state_->bound().set(wanted); });
}

credit_levels domain::credits() const noexcept {
  return {.receive = state_->bound().credits().receive};
}

void domain::on_accept(accept_handler handler) const {
  state_->change_handlers(
      [&](detail::handler_table& table) { table.on_accept = shared_if_set(std::move(handler)); });
}

void domain::on_event(event_handler handler) const {
  state_->change_handlers(
      [&](detail::handler_table& table) { table.on_event = shared_if_set(std::move(handler)); });
}

result<address> domain::listen(std::string_view where) const {
  return set_up([&] { return state_->listen(where); });
}

result<endpoint> domain::connect(std::string_view where, const connect_options& options) const {
  return set_up([&] { return state_->connect(where, options); });
}

std::vector<endpoint_info> domain::peers() const {
  return state_->peers();
}

result<> domain::reload_credentials() const {
  return set_up([&] { return state_->reload_credentials(std::nullopt); });
}

result<> domain::reload_credentials(std::string auth_key) const {
  return set_up([&] { return state_->reload_credentials(std::move(auth_key)); });
}

result<nic> domain::allocate_nic(const nic_options& options) const {
  return set_up([&] { return state_->allocate_nic(options); });
}

result<> domain::close() const {
  const auto whole = detail::critical_section{};
  return state_->close();
}

shard::shard(std::shared_ptr<detail::shard_context> context) noexcept
    : context_{std::move(context)} {}

bool shard::poll() const {
  return turnable(*context_->loop).turn();
}

bool shard::wait(duration timeout) const {
  auto& loop = turnable(*context_->loop);
  return loop.wait(detail::after(loop.events().now(), timeout));
}

int shard::descriptor() const {
  return turnable(*context_->loop).events().descriptor();
}

bool shard::arm() const {
  return turnable(*context_->loop).arm();
}

result<> shard::post(std::function<void()> task) const {
  const bool posted = context_->loop->post([counters = context_->counters, task = std::move(task)] {
    detail::call_host(*counters, task);
  });
  return posted ? result<>{} : detail::fail(errc::closed, "the runtime is gone");
}

} // namespace weft
