#include "ports.hpp"

#include <algorithm>
#include <array>

#include <caf/actor_registry.hpp>

namespace weft::detail::remote {
namespace {

/// A dialler's request: the version of the envelopes, and of CAF, whose serialisation fills them.
constexpr auto dialect = std::array{std::byte{1}, std::byte{CAF_MAJOR_VERSION}};

caf::error cannot_connect(const std::string& where, const std::string& why) {
  return make_error(caf::sec::cannot_connect_to_node, where + ": " + why);
}

} // namespace

ports::ports(caf::actor_system& system, domain node, switchboard& board, duration dial_timeout)
    : system_{&system}, node_{std::move(node)}, board_{&board}, dial_timeout_{dial_timeout} {
  node_.name_method(middleman_message_id, "weft.middleman");
  node_.on_call(middleman_message_id, [this](request asked) { introduce(std::move(asked)); });
}

caf::expected<std::uint16_t> ports::open(offer offered, std::uint16_t port, const char* host) {
  const auto lock = std::scoped_lock{mutex_};
  const auto wanted = std::string{host != nullptr ? host : ""};
  if (const auto known = bound_.find(port); known != bound_.end()) {
    if (known->second.host != wanted) {
      return make_error(caf::sec::cannot_open_port,
                        "port " + std::to_string(port) + " stays bound for another host");
    }
    auto& last = known->second.offered;
    if (!last || (last->actor != 0 && !system_->registry().get(last->actor))) {
      last = std::move(offered);
      return port;
    }
    return make_error(caf::sec::cannot_open_port, "port " + std::to_string(port) + " is in use");
  }
  const bool is_anywhere = wanted.empty();
  auto bound = node_.listen(to_string(address{is_anywhere ? "0.0.0.0" : wanted, port}));
  if (is_anywhere && !bound && bound.error().code() == errc::invalid_argument) { // It has no key.
    bound = node_.listen(to_string(address{"127.0.0.1", port}));
  }
  if (!bound) {
    return make_error(caf::sec::cannot_open_port, bound.error().message());
  }
  bound_[bound->port] = {wanted, std::move(offered)};
  return bound->port;
}

bool ports::close(std::uint16_t port, std::optional<caf::actor_id> actor) {
  const auto lock = std::scoped_lock{mutex_};
  bool found = false;
  for (auto& [number, each] : bound_) {
    auto& offered = each.offered;
    if (offered && (port == 0 || port == number) && (!actor || actor == offered->actor)) {
      offered.reset();
      found = true;
    }
  }
  return found;
}

void ports::introduce(request asked) {
  if (!std::ranges::equal(asked.bytes(), dialect)) {
    return asked.fail(
        {errc::incompatible_peer, "it has another version of CAF or of the middleman"});
  }
  auto lock = std::unique_lock{mutex_};
  const auto known = bound_.find(asked.endpoint().info().local_address.port);
  auto offered = known != bound_.end() ? known->second.offered : std::nullopt;
  lock.unlock();
  if (!offered) {
    return asked.fail({errc::refused, "nothing is published at that port"});
  }
  auto node = system_->node();
  auto id = system_->registry().get(offered->actor) ? offered->actor : 0;
  auto bytes = byte_buffer{};
  if (const auto why = save(*system_, bytes, node, id, offered->signatures)) {
    return asked.fail({errc::handler_failed, to_string(why)});
  }
  asked.reply(std::as_bytes(std::span{bytes}));
}

void ports::dial(const std::string& host, std::uint16_t port,
                 const std::function<void(caf::expected<introduction>)>& done) {
  // A new session would be with actors that know nothing of the old one's proxies.
  const auto end_at_reset = [](const endpoint_event& event) {
    if (event.kind == event_kind::reset) {
      event.endpoint.close(duration::zero());
    }
  };
  const auto where = to_string(address{host, port});
  const auto started =
      node_.connect(where, {.on_event = end_at_reset}).and_then([&](const endpoint& session) {
        return session
            .call(middleman_message_id, dialect, {.timeout = dial_timeout_, .fail_fast = true})
            .then(
                [this, session, done](const result<parcel>& reply) { done(meet(session, reply)); });
      });
  if (!started) {
    done(cannot_connect(where, started.error().message()));
  }
}

caf::expected<introduction> ports::meet(const endpoint& session, const result<parcel>& reply) {
  auto met = introduction{};
  auto id = caf::actor_id{};
  if (!reply || load(*system_, nullptr, reply->bytes(), met.node, id, met.signatures) ||
      !met.node) {
    session.close(duration::zero());
    return cannot_connect(to_string(session.info().peer_address),
                          reply ? "its answer is not a middleman's" : reply.error().message());
  }
  if (met.node == system_->node() || !board_->routes().adopt(session, met.node)) {
    session.close();
  }
  met.actor = board_->find(met.node, id);
  return met;
}

} // namespace weft::detail::remote
