#include "support/node.hpp"

#include <algorithm>
#include <utility>

namespace weft::test {
namespace {

std::vector<endpoint_event> select(const std::vector<endpoint_event>& events, event_kind kind,
                                   const endpoint& on) {
  auto chosen = std::vector<endpoint_event>{};
  for (const auto& event : events) {
    if (event.kind == kind && (!on || event.endpoint == on)) {
      chosen.push_back(event);
    }
  }
  return chosen;
}

struct stream_state {
  endpoint peer;
  stream_plan plan;
  outcome done{};
  std::uint32_t sent = 0;
};

void pump(const std::shared_ptr<stream_state>& stream);

void pump_when_writable(const std::shared_ptr<stream_state>& stream) {
  const auto waiting = stream->peer.when_writable([stream](const result<>& room) {
    if (room) {
      pump(stream);
    } else {
      stream->done(room);
    }
  });
  if (!waiting) {
    stream->done(waiting);
  }
}

void pump(const std::shared_ptr<stream_state>& stream) {
  const auto& plan = stream->plan;
  for (; stream->sent < plan.count; ++stream->sent) {
    const auto name = label{plan.first.stream, plan.first.index + stream->sent};
    const auto size = plan.sizes[stream->sent % plan.sizes.size()];
    const auto sent = stream->peer.send_packed(
        checked_id, size, [name](std::span<std::byte> bytes) { fill(bytes, name); });
    if (code_of(sent) == errc::would_block) {
      pump_when_writable(stream);
      return;
    }
    if (!sent) {
      stream->done(sent);
      return;
    }
  }
  if (const auto flushing = stream->peer.flush().then(stream->done); !flushing) {
    stream->done(flushing);
  }
}

} // namespace

node::node(runtime started) : runtime_{std::make_unique<runtime>(std::move(started))} {
  runtime_->on_event([events = events_](const endpoint_event& event) {
    events.with([&](auto& all) { all.push_back(event); });
  });
  runtime_->on_message(checked_id, [received = received_](message arrived) {
    received.with([&](tally& sum) { sum.take(arrived.bytes()); });
  });
}

node::~node() = default;

std::string node::listen(const std::string& where) const {
  return to_string(must(runtime_->listen(where)));
}

endpoint node::connect(const std::string& to, const connect_options& options, place where) const {
  auto peer = must(runtime_->connect(to, options), where);
  await(event_kind::connected, 1, peer, where);
  await_link(peer, where);
  return peer;
}

endpoint_event node::await(event_kind kind, std::size_t nth, const endpoint& on,
                           place where) const {
  try {
    const auto all = events_.until(
        [&](const auto& events) { return select(events, kind, on).size() >= nth; }, where);
    return select(all, kind, on).at(nth - 1);
  } catch (const std::runtime_error&) {
    fail("no " + std::string{to_string(kind)} + " event number " + std::to_string(nth) +
             " among: " + history() + "; last error: " + on.info().last_error.message(),
         where);
  }
}

std::size_t node::count(event_kind kind, const endpoint& on) const {
  return select(events(), kind, on).size();
}

std::string node::history() const {
  auto text = std::string{};
  for (const auto& event : events()) {
    text += text.empty() ? "" : " ";
    text += to_string(event.kind);
  }
  return text;
}

tally node::await_messages(std::size_t count, place where) const {
  auto sum = received_.until(
      [=](const tally& so_far) { return so_far.messages >= count || !so_far.fault.empty(); },
      where);
  if (!sum.fault.empty()) {
    fail(sum.fault, where);
  }
  return sum;
}

std::uint64_t node::metric(const std::string& name,
                           const std::map<std::string, std::string>& labels) const {
  auto sum = std::uint64_t{0};
  for (const auto& sample : runtime_->metrics()) {
    if (sample.name == name && std::ranges::includes(sample.labels, labels)) {
      sum += static_cast<std::uint64_t>(sample.value);
    }
  }
  return sum;
}

std::uint64_t node::actor_restarts() const {
  auto sum = std::uint64_t{0};
  for (const auto& actor : runtime_->actors()) {
    sum += actor.restarts;
  }
  return sum;
}

std::size_t node::endpoint_actors() const {
  return static_cast<std::size_t>(std::ranges::count_if(runtime_->actors(), [](const auto& actor) {
    return actor.path.find("/endpoints/") != std::string::npos;
  }));
}

void node::on_shard(std::function<void()> task, std::size_t index, place where) const {
  const auto done = outcome{};
  auto guarded = [done, task = std::move(task)] {
    try {
      task();
      done({});
    } catch (const std::exception& thrown) {
      done(tl::unexpected{error{errc::handler_failed, thrown.what()}});
    }
  };
  must(runtime_->shard(index).post(std::move(guarded)), where);
  done.must_succeed(where);
}

connected_pair::connected_pair(const runtime_options& options, const connect_options& dialling)
    : server{options},
      client{options},
      server_address{server.listen()},
      to_server{client.connect(server_address, dialling)},
      to_client{server.await(event_kind::connected).endpoint} {
  await_link(to_client);
}

runtime_options narrow_options() {
  auto options = test_options();
  options.window_bytes = smallest_window;
  return options;
}

void await_link(const endpoint& peer, place where) {
  eventually([&] { return peer.info().status == endpoint_status::connected; }, where);
  if (const auto link = peer.info().link; link != transport_under_test()) {
    fail("the link is " + std::string{to_string(link)}, where);
  }
}

void retry(const endpoint& peer, const std::function<result<>()>& attempt, place where) {
  eventually(
      [&] {
        const auto sent = attempt();
        if (code_of(sent) != errc::would_block) {
          must(sent, where);
          return true;
        }
        const auto room = outcome{};
        must(peer.when_writable(room), where);
        room.must_succeed(where);
        return false;
      },
      where);
}

error deliver(const endpoint& peer, message_id id, std::span<const std::byte> bytes, place where) {
  const auto done = outcome{};
  const auto attempt = [&] { return peer.send(id, bytes, done); };
  retry(peer, attempt, where);
  return done.wait(where);
}

void flush(const endpoint& peer, place where) {
  const auto done = outcome{};
  const auto attempt = [&] { return peer.flush().then(done); };
  retry(peer, attempt, where);
  done.must_succeed(where);
}

void pause(const node& owner, const endpoint& peer) {
  owner.on_shard([peer] { peer.pause_delivery(); }, peer.info().shard);
}

std::uint32_t fill_window(const endpoint& peer, label first, std::size_t size, place where) {
  auto sent = std::uint32_t{0};
  auto waited_in_vain = false;
  const auto stays_full = [&] {
    const auto step = peer.send(checked_id, pattern({first.stream, first.index + sent}, size));
    if (code_of(step) != errc::would_block) {
      must(step, where);
      if (++sent * size > 256 * mib) {
        fail("the sender never saw would_block", where);
      }
      return waited_in_vain = false;
    }
    if (waited_in_vain) {
      return true;
    }
    // One refusal may only mean that the shard has yet to catch up with this thread.
    const auto room = outcome{};
    must(peer.when_writable(room, {.timeout = stretched(std::chrono::milliseconds{20})}), where);
    waited_in_vain = static_cast<bool>(room.wait(where));
    return false;
  };
  eventually(
      [&] {
        // In bursts, because a yield for each message is slow on a busy machine.
        for (auto burst = 0; burst < 1024; ++burst) {
          if (stays_full()) {
            return true;
          }
        }
        return false;
      },
      where);
  return sent;
}

outcome start_stream(const endpoint& peer, stream_plan plan) {
  const auto stream = std::make_shared<stream_state>(stream_state{peer, std::move(plan)});
  pump_when_writable(stream);
  return stream->done;
}

} // namespace weft::test
