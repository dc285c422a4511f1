#include <weft/byte_stream.hpp>

#include <stdexcept>
#include <utility>

#include "services/stream_state.hpp"

namespace weft {

using detail::stream_state;
using detail::stream_table;

byte_stream::byte_stream(const std::shared_ptr<stream_state>& state)
    : state_{state.get(), [state](stream_state* /*same*/) {
               state->cancel(state->is_client()
                                 ? error{errc::cancelled}
                                 : error{errc::request_dropped,
                                         "the server dropped the stream without closing it"});
             }} {}

result<byte_stream> byte_stream::open(const weft::endpoint& peer, message_id id,
                                      const operation_options& options,
                                      const stream_limits& limits) {
  auto held = detail::check(limits).and_then([&] { return peer.hold_open(); });
  if (!held) {
    return tl::unexpected{held.error()};
  }
  const auto table = stream_table::of(peer.domain());
  if (!table) {
    return tl::unexpected{error{errc::closed}};
  }
  const auto state =
      std::make_shared<stream_state>(table, peer, std::move(*held), table->new_id(), true, limits);
  return state->begin_as_client(id, options).map([&] { return byte_stream{state}; });
}

void byte_stream::serve(const domain& node, message_id id, std::function<void(byte_stream)> handler,
                        const stream_limits& limits) {
  if (const auto checked = detail::check(limits); !checked) {
    throw std::invalid_argument{checked.error().message()};
  }
  node.on_call(id, [table = stream_table::of(node), handler = std::move(handler),
                    limits](request asked) {
    const auto opening = detail::stream_opening::parse(asked.bytes());
    if (!opening) {
      return asked.fail({errc::malformed_payload, "the method is a stream, and was given a call"});
    }
    auto held = asked.hold_open();
    if (!held) {
      return asked.fail({errc::not_sent, "the stream was not begun: its server is closing"});
    }
    const auto state = std::make_shared<stream_state>(table, asked.endpoint(), std::move(*held),
                                                      opening->stream, false, limits);
    if (state->begin_as_server(std::move(asked), opening->credit)) {
      handler(byte_stream{state});
    }
  });
}

async<std::optional<byte_stream::item>> byte_stream::read(const operation_options& options) const {
  const auto start = [state = state_](callback<std::optional<item>> done,
                                      const operation_options& chosen) {
    return state->read(std::move(done), chosen, state);
  };
  return {state_->home(), start, options};
}

async<void> byte_stream::write(buffer<const std::byte> bytes,
                               const operation_options& options) const {
  auto start = [state = state_, bytes = std::move(bytes)](completion done,
                                                          const operation_options& chosen) {
    return state->write(bytes, std::move(done), chosen, state);
  };
  return {state_->home(), std::move(start), options};
}

void byte_stream::close() const {
  state_->close({});
}

void byte_stream::fail(const error& why) const {
  state_->is_client() ? cancel() : state_->close(why);
}

void byte_stream::cancel() const {
  state_->cancel(error{errc::cancelled});
}

const weft::endpoint& byte_stream::endpoint() const noexcept {
  return state_->peer();
}

metadata_view byte_stream::metadata() const noexcept {
  return state_->metadata();
}

std::optional<std::chrono::steady_clock::time_point> byte_stream::deadline() const noexcept {
  return state_->deadline();
}

std::stop_token byte_stream::stop_token() const noexcept {
  return state_->stop_token();
}

} // namespace weft
