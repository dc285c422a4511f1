#include "transceiver.hpp"

#include <cstring>
#include <string>
#include <tuple>
#include <utility>

#include <fmt/core.h>

#include "operation_group.hpp"

namespace weft::libfabric {
namespace {

/// How many processes on one machine can share a `metrics_address`.
constexpr int metrics_ports = 1024;

/// Every rank has the same settings, so each serves its metrics on the first free port from there.
result<runtime> start_runtime(runtime_options options) {
  auto metrics = address::parse(options.metrics_address);
  auto started = runtime::start(options);
  // A port that another rank takes at the same moment gives a system error with no cause.
  const auto is_taken = [](const error& why) {
    return why.code() == errc::address_in_use ||
           (why.code() == errc::system_error && why.cause() == errc::none);
  };
  for (int tried = 1; !started && is_taken(started.error()) && metrics && tried < metrics_ports &&
                      ++metrics->port != 0;
       ++tried) {
    options.metrics_address = to_string(*metrics);
    started = runtime::start(options);
  }
  return started;
}

bool is_orderly(const error& cause) noexcept {
  return cause.code() == errc::closed || cause.code() == errc::peer_closed ||
         cause.code() == errc::peer_shutdown;
}

} // namespace

template <class Visit>
void transceiver::for_each_waitable(const Visit& visit) const {
  for (auto* each : std::initializer_list<waitable*>{
           bound_->transmit.queue.get(), bound_->receive.queue.get(), bound_->sends.get(),
           bound_->receives.get(), bound_->writes.get(), bound_->reads.get()}) {
    if (each != nullptr) {
      visit(*each);
    }
  }
}

result<std::unique_ptr<transceiver>> transceiver::start(domain& parent,
                                                        const endpoint_bindings& bound,
                                                        const socket_address& where,
                                                        void* context) {
  auto options = parent.configured().options;
  options.shards = 1;
  options.threads = threading::host_first;
  parent.regions().configure(options.domain);
  return start_runtime(std::move(options)).and_then([&](runtime node) {
    auto made = std::make_unique<transceiver>(parent, bound, std::move(node), context);
    made->set_handlers();
    return parent.regions()
        .attach(made->node())
        .and_then([&] { return made->peers_.listen(where); })
        .map([&](const socket_address& name) {
          made->name_ = name;
          made->for_each_waitable(
              [&](waitable& each) { each.add_shard(made.get(), made->shard_); });
          return std::move(made);
        });
  });
}

transceiver::transceiver(domain& parent, const endpoint_bindings& bound, runtime node,
                         void* context)
    : domain_{&parent},
      bound_{&bound},
      context_{context},
      node_{std::move(node)},
      shard_{node_->shard()},
      peers_{*bound.addresses, *node_},
      line_{*node_} {
  make_reporters();
}

transceiver::~transceiver() {
  is_closing_ = true;
  for_each_waitable([this](waitable& each) { each.remove_shard(this); });
  domain_->regions().detach(*node_);
  claims_.clear();
  peers_.close_all();
  node_.reset();
}

void transceiver::make_reporters() {
  const auto set = [this](operation_kind kind, std::uint64_t flags, const use<counter>& tally) {
    auto* queue = ((flags & FI_RECV) != 0 ? bound_->receive : bound_->transmit).queue.get();
    reporters_[static_cast<std::size_t>(kind)] = {
        {{&is_closing_, queue, tally.get(), flags, false},
         {&is_closing_, queue, tally.get(), flags, queue != nullptr}}};
  };
  set(operation_kind::send, FI_MSG | FI_SEND, bound_->sends);
  set(operation_kind::tagged_send, FI_TAGGED | FI_SEND, bound_->sends);
  set(operation_kind::write, FI_RMA | FI_WRITE, bound_->writes);
  set(operation_kind::read, FI_RMA | FI_READ, bound_->reads);
  set(operation_kind::atomic_write, FI_ATOMIC | FI_WRITE, bound_->writes);
  set(operation_kind::atomic_read, FI_ATOMIC | FI_READ, bound_->reads);
  set(operation_kind::receive, FI_MSG | FI_RECV, bound_->receives);
  set(operation_kind::tagged_receive, FI_TAGGED | FI_RECV, bound_->receives);
}

void transceiver::set_handlers() {
  // As in MPI's rendezvous: a large message is copied once, into its receive.
  node_->set_large_unexpected(large_unexpected::leave_at_sender);
  node_->on_event([this](const endpoint_event& event) { handle_event(event); });
  node_->on_message(message_ids::remote_data,
                    [this](message arrived) { handle_remote_data(arrived); });
  node_->on_message(message_ids::hello, [this](message arrived) {
    const auto name = arrived.bytes();
    peers_.handle_hello(arrived.endpoint(),
                        {reinterpret_cast<const char*>(name.data()), name.size()});
  });
}

void transceiver::handle_remote_data(const message& arrived) const {
  auto* queue = bound_->receive.queue.get();
  auto sent = remote_data{};
  if (queue == nullptr || arrived.bytes().size() < sizeof sent || is_closing_) {
    return;
  }
  std::memcpy(&sent, arrived.bytes().data(), sizeof sent);
  const auto flags =
      (sent.is_atomic != 0 ? FI_ATOMIC : FI_RMA) | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA;
  queue->add({{nullptr, flags, sent.length, nullptr, sent.data, 0},
              peer_table::index_of(arrived.endpoint())});
  queue->push_back_on(arrived.endpoint());
}

void transceiver::handle_event(const endpoint_event& event) {
  const auto& told = reporter_for(operation_kind::send, 0, true);
  if (event.kind == event_kind::send_failed) {
    // A truncation is the peer's error, and the send has been counted already.
    if (event.cause.code() != errc::truncated) {
      told.fail(told.entry_for(context_), event.cause);
    }
    return;
  }
  if (event.kind != event_kind::reset && event.kind != event_kind::closed) {
    return;
  }
  event.endpoint.close(duration{}); // After a reset it would dial for a new session.
  const bool is_clean = is_orderly(event.cause) && event.unconfirmed == 0;
  const auto ended = peers_.handle_end(event.endpoint, is_clean);
  const bool has_lost_sends =
      ended == peer_table::ending::after_early_sends && event.unconfirmed != 0;
  if (ended == peer_table::ending::known || is_clean || (is_closing_ && !has_lost_sends)) {
    return;
  }
  const auto text = fmt::format(
      "the session with {} has ended{}: {}", to_string(event.endpoint.info().peer_address),
      has_lost_sends ? ", and completed sends may be lost" : "", event.cause.message());
  tell_user(text);
  if (has_lost_sends) { // In a task, to come after the receives that fail.
    std::ignore = shard_.post([this, &told, text] {
      told.fail({told.entry_for(context_), FI_ECONNRESET, 0, text, context_ == nullptr});
    });
  }
}

ssize_t transceiver::refuse(const error& why) const {
  if (why.code() == errc::would_block) {
    shard_.poll(); // For a program that tries again without reading a queue.
  }
  return -fabric_errno(why);
}

void transceiver::keep_claim(void* context, claimed_message claimed) {
  const auto lock = std::scoped_lock{claims_mutex_};
  claims_.insert_or_assign(context, std::move(claimed));
}

std::optional<claimed_message> transceiver::take_claim(void* context) {
  const auto lock = std::scoped_lock{claims_mutex_};
  auto found = claims_.extract(context);
  return found ? std::optional{std::move(found.mapped())} : std::nullopt;
}

} // namespace weft::libfabric
