#include "sim/host.hpp"

#include <algorithm>
#include <cstring>

#include "api/runtime_core.hpp"
#include "sim/awaiting.hpp"
#include "sim/sim_environment.hpp"
#include "support/pattern.hpp"

namespace weft::sim {
namespace {

using namespace std::chrono_literals;

constexpr auto plain_id = message_id{1};
constexpr auto supplied_id = message_id{2};

/// One for each message, so that a `send_failed` event names the message.
message_id unhandled_id(message_index message) {
  return static_cast<message_id>(3 + message);
}

bool is_intact(std::span<const std::byte> bytes) {
  return test::matches(bytes, test::label_of(bytes));
}

} // namespace

std::unique_ptr<host> host::start(world& home, model& oracle, session_log& sessions,
                                  slow_callbacks& slow, node_index index,
                                  const runtime_options& options, caf::actor_system& system) {
  auto started = detail::runtime_core::start(options, make_environment(home, index), &system);
  if (!started) {
    return nullptr;
  }
  auto made = std::make_unique<host>(home, oracle, sessions, slow, options.receive_budget_bytes,
                                     std::move(*started));
  oracle.require(made->node().listen(to_string(address_of(index))).has_value(), "cannot listen");
  return made;
}

host::host(world& home, model& oracle, session_log& sessions, slow_callbacks& slow,
           std::size_t budget_bytes, runtime started)
    : world_{&home},
      model_{&oracle},
      sessions_{&sessions},
      slow_{&slow},
      tally_{home, "message"},
      budget_bytes_{budget_bytes},
      life_{detail::runtime_core::of(started).node().incarnation},
      may_reset_{!oracle.lossless()},
      runtime_{std::move(started)} {
  lendable_ = runtime_->allocate_region(test::mib, {rights::remote_read}).value();
  set_handlers();
}

host::~host() {
  cooperative_ = true;
  for (const auto& sample : runtime_->metrics()) {
    world_->count(sample.name, static_cast<std::uint64_t>(sample.value));
  }
  sessions_->leaving(life_);
  runtime_->drain(0s);
  runtime_.reset();
  operations_->read_entries();
  sessions_->gone(life_);
  model_->require(waits_pending_ + operations_->flushes_pending() == 0,
                  "a flush or a wait for room never completed");
}

void host::set_handlers() {
  const auto handler = [this](message arrived) {
    on_message(arrived);
    slow_->maybe_take_long();
  };
  runtime_->on_message(plain_id, handler);
  runtime_->on_message(supplied_id, handler, [this](const endpoint&, std::size_t size) {
    if (!cooperative_ && world_->one_in(8)) {
      return result<receive_buffer>{tl::unexpect, error{errc::would_block}};
    }
    const auto buffer = std::make_shared<test::byte_vector>(size);
    return result<receive_buffer>{{*buffer, buffer}};
  });
  runtime_->on_event([this](const endpoint_event& event) { on_event(event); });
  runtime_->on_accept([this](const endpoint& accepted) {
    sessions_->opened(life_, accepted, true);
    if (accepted.info().channel == operator_host::channel) {
      operations_->add_peer(accepted);
    } else {
      peers_.push_back({accepted, model_->add_stream()});
    }
    return true;
  });
}

void host::connect(node_index other, const std::string& channel) {
  const bool operates = channel == operator_host::channel;
  const bool carries_on = operates || world_->one_in(3);
  const auto options = connect_options{.channel = channel, .continue_after_reset = carries_on};
  const auto dialled = runtime_->connect(to_string(address_of(other)), options);
  if (dialled) {
    sessions_->opened(life_, *dialled, false);
  }
  if (dialled && operates) {
    operations_->add_peer(*dialled);
  } else if (dialled) {
    peers_.push_back({*dialled, model_->add_stream()});
    if (!carries_on) {
      model_->must_acknowledge(peers_.back().stream);
    }
  }
}

void host::on_message(const message& arrived) {
  model_->delivered(test::label_of(arrived.bytes()).index, arrived.bytes().size(),
                    is_intact(arrived.bytes()), arrived.endpoint().info().session_id);
  if (cooperative_) {
    return;
  }
  if (world_->one_in(arrived.bytes().size() >= large_message_bytes ? 3 : 16)) {
    try {
      if (world_->one_in(2)) {
        retained_.push_back(arrived.retain());
      } else {
        borrowed_.emplace_back(test::label_of(arrived.bytes()).index, arrived.borrow());
      }
    } catch (const std::bad_alloc&) {
      model_->require(sessions_->spend_failed_allocation(), "retain() threw for no reason");
    }
  }
  if (const auto from = std::ranges::find(peers_, arrived.endpoint(), &peer::handle);
      from != peers_.end() && world_->one_in(8)) {
    send(*from, {.size = any_size(), .has_completion = world_->one_in(2)});
  }
}

void host::on_event(const endpoint_event& event) {
  operations_->on_event(event);
  const auto info = event.endpoint.info();
  world_->count("event " + std::string{to_string(event.kind)});
  if (event.kind == event_kind::resumed) {
    world_->count("resumed on " + std::string{to_string(info.link)});
  }
  if (event.kind == event_kind::reset) {
    world_->count("reset by " + std::string{to_string(event.cause.code())});
  }
  if (event.kind == event_kind::delivery_failed && event.cause.code() == errc::system_error) {
    model_->require(sessions_->spend_failed_allocation(), "a delivery lacked memory for no reason");
    model_->starved(info.session_id);
    world_->count("no memory for a delivery");
  }
  if (event.cause.code() == errc::actor_failed && event.cause.cause() == errc::limit_reached) {
    world_->count("no memory in a session");
  }
  auto gaps = std::set<errc>{};
  // Two of them, where a connect turned out to be an endpoint that the peer had opened.
  for (const auto& each : peers_) {
    if (each.handle == event.endpoint) {
      gaps.merge(model_->forbidden_gaps(each.stream, world_->now().time_since_epoch()));
      model_->event(each.stream, event, info);
      world_->count("message rejected by an event", event.kind == event_kind::send_failed ? 1 : 0);
    }
  }
  sessions_->event(event, gaps);
}

std::optional<host::peer> host::peer_for(std::size_t pick) {
  std::erase_if(peers_, [](const peer& each) {
    return each.handle.info().status == endpoint_status::closed;
  });
  return peers_.empty() ? std::nullopt : std::optional{peers_[pick % peers_.size()]};
}

std::size_t host::any_size() {
  if (world_->one_in(40)) {
    // A message for a handler has to fit the receive budget.
    const auto most = std::min<std::size_t>(400'000, budget_bytes_ - large_message_bytes - 4'000);
    return large_message_bytes - 2 + world_->below(world_->one_in(6) ? most : 4'000);
  }
  return sizeof(test::label) + world_->below(world_->one_in(12) ? 30'000 : 100);
}

operation_options host::choose_limits(message_facts& facts) {
  auto options = operation_options{};
  if (world_->one_in(8)) {
    options.timeout = world_->some_time(2s);
    facts.deadline = world_->now().time_since_epoch() + *options.timeout;
  } else if (world_->one_in(8)) {
    options.stop = (stops_[model_->next_message()] = {}).get_token();
    facts.cancellable = true;
  }
  facts.forbids_gap = options.reset_on_gap = may_reset_ && world_->one_in(16);
  return options;
}

void host::give_loans_back() {
  for (const auto& [message, held] : std::exchange(borrowed_, {})) {
    model_->loan_ended(message, held.is_intact(),
                       test::matches(held.bytes(), {0, static_cast<std::uint32_t>(message)}));
    world_->count(!held.is_in_place() ? "loan copied"
                  : held.is_intact()  ? "loan held in place"
                                      : "loan taken back");
  }
}

completion host::completion_for(const endpoint& to, buffer<std::byte> lent) {
  return
      [this, to, number = model_->next_message(), lent = std::move(lent)](const result<>& outcome) {
        std::memset(lent.bytes.data(), 0xee,
                    lent.bytes.size()); // If weft still used them, that would show.
        const auto why = outcome ? error{} : outcome.error();
        world_->count("outcome " + std::string{to_string(why.code())});
        if (model_->completed(number, why, world_->now().time_since_epoch())) {
          sessions_->blamed_on_the_end(to, why.cause(), "message " + std::to_string(number));
        }
        if (outcome && !model_->was_delivered(number)) {
          world_->count("message completed before its delivery");
        }
        if (outcome) {
          slow_->maybe_take_long();
        }
      };
}

result<> host::start_message(const endpoint& to, message_facts& facts, const char*& style) {
  auto bytes = test::pattern({0, static_cast<std::uint32_t>(model_->next_message())}, facts.size);
  if (!facts.has_completion) {
    const bool submits = world_->one_in(2);
    style = submits ? "submit" : "send";
    return submits ? to.deliver(facts.id, std::move(bytes)).submit() : to.send(facts.id, bytes);
  }
  const auto lent = std::make_shared<test::byte_vector>(std::move(bytes));
  const auto options = cooperative_ ? operation_options{} : choose_limits(facts);
  if (const auto slice = facts.size > 60'000 && world_->one_in(2) ? lendable_->allocate(facts.size)
                                                                  : tl::unexpected{error{}}) {
    std::ranges::copy(*lent, slice->bytes().begin());
    style = "then";
    const auto from_region = world_->one_in(3) ? to.deliver(facts.id, *slice, options)
                                               : to.lend(facts.id, *slice, options);
    return from_region.then(completion_for(to, *slice));
  }
  auto kept = buffer<std::byte>{*lent};
  kept.owner = lent;
  const auto done = completion_for(to, kept);
  if (world_->one_in(4)) {
    style = "send";
    return to.send(facts.id, *lent, done, options);
  }
  facts.until_buffer_free = world_->one_in(4);
  facts.origin.awaited = world_->one_in(2);
  style = facts.origin.awaited ? "co_await" : "then";
  auto plain = to.deliver(facts.id, *lent, options);
  const auto wanted = facts.until_buffer_free ? std::move(plain).until_buffer_free() : plain;
  return facts.origin.awaited ? start_awaiting(wanted, done) : wanted.then(done);
}

bool host::send(const peer& to, message_facts facts) {
  const auto number = model_->next_message();
  facts.stream = to.stream;
  facts.id = facts.unhandled ? unhandled_id(number) : world_->one_in(2) ? supplied_id : plain_id;
  facts.origin.thread = thread_crew::current();
  const auto watch = entry_watch{to.handle};
  const char* style = nullptr;
  const auto sent = start_message(to.handle, facts, style);
  if (sent) {
    tally_.accepted(to.handle, style, watch.path());
    world_->count("message in a window that has grown", has_grown_window(to.handle) ? 1 : 0);
    model_->accepted(facts);
  } else {
    stops_.erase(number);
    model_->refused(to.stream, sent.error().code());
    sessions_->refused(life_, to.handle, sent.error());
    world_->count("refused with " + std::string{to_string(sent.error().code())});
  }
  return sent.has_value();
}

void host::send_some(std::size_t pick) {
  const auto to = peer_for(pick);
  // These fill the window, so that an awaited one has to wait, with the rest behind it.
  for (auto left = world_->one_in(40) ? 4 : 0; to && left != 0; --left) {
    send(*to, {.size = 44'000 + world_->below(20'000), .has_completion = true});
  }
  for (auto left = 1 + world_->below(world_->one_in(12) ? 40 : 3); to && left != 0; --left) {
    const bool completes = world_->one_in(2);
    const bool unhandled = world_->one_in(20);
    send(*to, {.size = any_size(), .has_completion = completes, .unhandled = unhandled});
  }
}

void host::fidget() {
  const auto chosen = any_peer();
  if (!chosen) {
    return;
  }
  const auto& handle = chosen->handle;
  const auto waited = [this](const result<>& /*any*/) { --waits_pending_; };
  switch (world_->below(8)) {
    case 0: handle.pause_delivery(); break;
    case 1:
      for (const auto& each : peers_) {
        each.handle.resume_delivery();
      }
      break;
    case 2:
      for (const auto& [message, stop] : std::exchange(stops_, {})) {
        model_->cancelled(message);
        stop.request_stop();
      }
      break;
    case 3:
      model_->require(std::ranges::all_of(retained_, is_intact, &payload::bytes),
                      "a retained payload changed");
      retained_.clear();
      give_loans_back();
      break;
    case 4: waits_pending_ += handle.when_writable(waited) ? 1U : 0U; break;
    case 5: {
      const auto done = [this, waited, stream = chosen->stream,
                         before = model_->next_message()](const result<>& outcome) {
        waited(outcome);
        if (outcome) {
          model_->flushed(stream, before);
        }
      };
      const auto flush = handle.flush();
      const auto started = world_->one_in(2) ? flush.then(done) : start_awaiting<void>(flush, done);
      waits_pending_ += started ? 1U : 0U;
      break;
    }
    default: acknowledge(handle);
  }
}

void host::acknowledge(const endpoint& handle) {
  handle.acknowledge_reset();
  for (const auto& each : peers_) {
    if (each.handle == handle) {
      model_->acknowledged(each.stream);
    }
  }
}

void host::drop_a_link() {
  if (const auto chosen = any_peer()) {
    chosen->handle.drop_link();
  }
}

void host::close_an_endpoint() {
  if (const auto chosen = any_peer()) {
    sessions_->close_requested(chosen->handle);
    chosen->handle.close(world_->some_time(4s));
    world_->count("closed endpoint");
  }
}

void host::cooperate() {
  operations_->cooperate();
  cooperative_ = true;
  retained_.clear();
  give_loans_back();
  for (const auto& each : peers_) {
    each.handle.resume_delivery();
    acknowledge(each.handle);
  }
}

bool host::holds_callbacks() const {
  return operations_->holds_callbacks() ||
         std::ranges::any_of(peers_, sim::holds_callbacks, &peer::handle);
}

bool host::is_linked(transport best) const {
  return std::ranges::all_of(peers_, [&](const peer& each) {
    const auto info = each.handle.info();
    return info.status == endpoint_status::closed ||
           (info.status == endpoint_status::connected && info.link == best);
  });
}

std::vector<message_index> host::send_everywhere() {
  auto sent = std::vector<message_index>{};
  for (const auto& each : peers_) {
    if (each.handle.info().status != endpoint_status::closed) {
      sent.push_back(model_->next_message());
      model_->require(send(each, {.size = 8, .has_completion = true}),
                      "an endpoint with a link refused a message");
    }
  }
  return sent;
}

} // namespace weft::sim
