#include <deque>
#include <memory>
#include <stop_token>
#include <string_view>
#include <tuple>
#include <utility>

#include "buffer_pool.hpp"
#include "commands.hpp"
#include "console.hpp"
#include "failure.hpp"
#include "file_io.hpp"
#include "node.hpp"
#include "stop_signals.hpp"
#include "stream_protocol.hpp"
#include "transfer.hpp"
#include "wire_numbers.hpp"

namespace weft::cli {
namespace {

class receiver final : public transfer {
public:
  void run(const runtime& node, const recv_command& request) {
    shard_ = node.shard();
    const auto service = value_or_throw(node.open_domain({.name = stream::domain_name}));
    set_handlers(service);
    listen_and_announce(service, request.address);
    start_worker();
    conclude();
    // The stream is whole whatever comes of this, but the sender cannot succeed without it.
    deliver(peer_, stream::written, encode<1>({bytes_done_}), request.node.session_timeout);
    note("received " + summary(bytes_done_));
  }

private:
  /// Small chunks take no buffer from the pool, so they need a bound of their own.
  static constexpr std::size_t max_queued_chunks = 64;

  struct queued_chunk {
    std::span<const std::byte> bytes;
    std::shared_ptr<void> owner;
  };

  void set_handlers(const domain& service) {
    service.on_message(stream::offer, [this](message offer) { handle_offer(offer.endpoint()); });
    service.on_message(
        stream::chunk, [this](message chunk) { handle_chunk(chunk); },
        [this](const endpoint& from, std::size_t size) { return supply(from, size); });
    service.on_message(stream::end, [this](message end) { handle_end(end); });
    service.on_message(stream::give_up, [this](message last) {
      if (last.endpoint() == peer_) {
        fail("the stream is cut off; the sender gave up: " + escape(last.bytes()));
      }
    });
    service.on_event([this](const endpoint_event& event) { handle_event(event); });
  }

  void handle_offer(const endpoint& from) {
    if (peer_) {
      constexpr std::string_view busy = "it already has a sender, and takes only one stream";
      std::ignore = from.send(stream::give_up, std::as_bytes(std::span{busy}));
      from.close();
      return;
    }
    update([&] {
      peer_ = from;
      start_ = clock::now();
    });
    // This can fail only if the session is over, which is an event.
    std::ignore = from.send(stream::go_ahead, {});
  }

  result<receive_buffer> supply(const endpoint& from, std::size_t size) {
    if (from != peer_) {
      return tl::unexpected{error{errc::refused}};
    }
    const auto lock = std::scoped_lock{mutex_};
    auto buffer = pool_.supply(size);
    held_back_ = held_back_ || !buffer;
    return buffer;
  }

  void handle_chunk(message chunk) {
    if (chunk.endpoint() != peer_) {
      return;
    }
    bool full = false;
    update([&] {
      if (decided_) {
        return;
      }
      auto entry = queued_chunk{.bytes = chunk.bytes(), .owner = pool_.owner_of(chunk.bytes())};
      if (!entry.owner) {
        const auto copy = std::make_shared<payload>(chunk.retain());
        entry = {.bytes = copy->bytes(), .owner = copy};
      }
      queue_.push_back(std::move(entry));
      full = queue_.size() >= max_queued_chunks;
      held_back_ = held_back_ || full;
    });
    if (full) {
      peer_.pause_delivery();
    }
  }

  void handle_end(message end) {
    if (end.endpoint() != peer_) {
      return;
    }
    if (const auto length = decode<1>(end.bytes())) {
      update([&] { length_ = length->front(); });
    } else {
      fail("the sender ended the stream without its length");
    }
  }

  void handle_event(const endpoint_event& event) {
    if (event.endpoint != peer_) {
      return;
    }
    if (event.kind == event_kind::resumed) {
      update([&] { ++resumptions_; });
    } else if (event.kind == event_kind::closed) {
      fail("the stream is cut off; lost the sender: " + event.cause.message());
    } else if (event.kind == event_kind::delivery_failed) {
      fail("the stream has a gap: " + event.cause.message());
    }
  }

  void move_bytes() override {
    auto lock = std::unique_lock{mutex_};
    while (true) {
      changed_.wait(lock, [&] { return decided_ || length_ || !queue_.empty(); });
      if (decided_) {
        return;
      }
      if (queue_.empty()) {
        break;
      }
      const auto bytes = queue_.front().bytes;
      lock.unlock();
      write_output(bytes);
      lock.lock();
      bytes_done_ += bytes.size();
      queue_.pop_front();
      if (std::exchange(held_back_, false)) {
        // On the shard, so that it cannot overtake the handler that is holding delivery back.
        std::ignore = shard_->post([this] { peer_.resume_delivery(); });
      }
    }
    if (length_ != bytes_done_) {
      throw failure{"the stream has another length than the sender gave"};
    }
    lock.unlock();
    finish_output();
    succeed();
  }

  std::optional<shard> shard_;
  buffer_pool pool_{stream::buffer_count, stream::max_chunk_bytes};
  std::deque<queued_chunk> queue_; // The worker pops the front only once it is written.
  bool held_back_ = false;
  std::optional<std::uint64_t> length_; // Known once the sender has ended the stream.
};

} // namespace

void run(const recv_command& request) {
  // Made before the runtime, so that it outlives the handlers that point to it.
  const auto job = std::make_shared<receiver>();
  const auto signals = stop_signals{};
  const auto on_stop = std::stop_callback{signals.token(), [&] { job->fail("interrupted"); }};
  const auto node = start_node(request.node);
  job->run(node, request);
}

} // namespace weft::cli
