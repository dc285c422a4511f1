#include <stdexcept>

#include <weft/domain.hpp>

#include "base/exhaustion.hpp"
#include "runtime/connections/connections.hpp"
#include "runtime/domain/domain_state.hpp"
#include "runtime/shard/call_host.hpp"

namespace weft {
namespace {

using detail::set_up;

/// Points the topics' handlers at the queue of their subscription, all in one step.
template <class Item>
result<> subscribe_to(detail::domain_state& state, const topics& wanted, subscriber<Item> target) {
  const auto install = [&](const detail::subscription_handlers& made) {
    state.change_handlers([&](detail::handler_table& table) {
      for (const auto id : wanted.messages) {
        table.set(id, made.on_message, {});
      }
      for (const auto id : wanted.calls) {
        table.set_call(id, made.on_call);
      }
      if (wanted.events) {
        table.on_event = detail::handler_table::shared_if_set(made.on_event);
      }
    });
  };
  return state.use().and_then([&](const auto& /*keeps the domain open*/) {
    return state.subscriptions().subscribe(state.node(), wanted, std::move(target)).map(install);
  });
}

} // namespace

domain::domain(std::shared_ptr<detail::domain_state> state) noexcept : state_{std::move(state)} {}

void domain::on_message(message_id id, message_handler handler, buffer_supplier supplier) const {
  state_->change_handlers([&](detail::handler_table& table) {
    table.set(id, std::move(handler), std::move(supplier));
  });
}

void domain::on_call(message_id id, call_handler handler) const {
  state_->change_handlers(
      [&](detail::handler_table& table) { table.set_call(id, std::move(handler)); });
}

void domain::name_method(message_id id, std::string_view name) const {
  auto& methods = state_->node().metrics->methods();
  methods.name(methods.find(id), name);
}

result<> domain::subscribe_messages(message_id id, subscriber<delivered_message> target) const {
  return set_up([&] { return subscribe_to(*state_, {.messages = {id}}, std::move(target)); });
}

result<> domain::subscribe_calls(message_id id, subscriber<request> target) const {
  return set_up([&] { return subscribe_to(*state_, {.calls = {id}}, std::move(target)); });
}

result<> domain::subscribe_events(subscriber<endpoint_event> target) const {
  return set_up([&] { return subscribe_to(*state_, {.events = true}, std::move(target)); });
}

result<> domain::subscribe(const topics& wanted, subscriber<incoming> target) const {
  return set_up([&] { return subscribe_to(*state_, wanted, std::move(target)); });
}

void domain::set_large_unexpected(large_unexpected policy) const noexcept {
  state_->large_unexpected_policy = policy;
}

result<> domain::bind(const bindings& wanted) const {
  return set_up([&] { return state_->bound().set(wanted); });
}

credit_levels domain::credits() const noexcept {
  return {.receive = state_->bound().credits().receive};
}

void domain::on_accept(accept_handler handler) const {
  state_->change_handlers([&](detail::handler_table& table) {
    table.on_accept = detail::handler_table::shared_if_set(std::move(handler));
  });
}

void domain::on_event(event_handler handler) const {
  state_->change_handlers([&](detail::handler_table& table) {
    table.on_event = detail::handler_table::shared_if_set(std::move(handler));
  });
}

result<address> domain::listen(std::string_view where) const {
  return set_up([&] { return detail::listen(*state_, where); });
}

result<> domain::stop_listening(const address& bound) const {
  return set_up([&] {
    return state_->node().listeners.close(*state_, bound)
               ? result<>{}
               : detail::fail(errc::invalid_address, "this domain does not listen at " +
                                                         detail::escaped(to_string(bound)));
  });
}

result<endpoint> domain::connect(std::string_view where, const connect_options& options) const {
  return set_up([&] { return detail::connect(*state_, where, options); });
}

result<> domain::after(duration delay, completion done, const std::stop_token& stop) const {
  return set_up(
      [&] { return state_->node().callers_shard().timers->add(delay, std::move(done), stop); });
}

result<> domain::resolve(std::string_view where, callback<std::vector<address>> done) const {
  const auto& node = state_->shared_node();
  const auto& shard = node->callers_shard();
  const auto look_up = [&](const address& named) {
    node->environment->net().resolve_later(
        named, false,
        [loop = std::weak_ptr{shard.loop}, counters = shard.counters,
         done = std::move(done)](const detail::resolution& found) {
          if (const auto alive = loop.lock()) {
            alive->post([=] { detail::call_host(*counters, [&] { done(found); }); });
          }
        });
  };
  return set_up([&] {
    return state_->use()
        .and_then([&](const auto& /*open*/) { return address::parse(where); })
        .map(look_up);
  });
}

std::shared_ptr<void> domain::delay_drain() const {
  const auto& node = state_->shared_node();
  node->endpoints.begin_work();
  return {node.get(), [node](const void* /*unused*/) { node->endpoints.end_work(); }};
}

void domain::count_unsent_call(message_id id, const char* name) const {
  auto& methods = state_->node().metrics->methods();
  auto& method = methods.find(id);
  methods.name(method, name != nullptr ? name : "");
  ++method.by_shard.front().made.refused;
}

result<> domain::prepare_to_block() const {
  return state_->node().check_may_block().map([this] {
    for (const auto& shard : state_->node().shards) {
      shard.driver->hand_over();
    }
  });
}

std::shared_ptr<void> domain::attachment(std::string_view name,
                                         const std::function<std::shared_ptr<void>()>& make) const {
  return state_->attachment(name, make);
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

} // namespace weft
