#include <array>
#include <memory>
#include <stop_token>
#include <vector>

#include "commands.hpp"
#include "console.hpp"
#include "failure.hpp"
#include "file_io.hpp"
#include "node.hpp"
#include "progress_bar.hpp"
#include "stop_signals.hpp"
#include "stream_protocol.hpp"
#include "transfer.hpp"
#include "wire_numbers.hpp"

namespace weft::cli {
namespace {

class sender final : public transfer {
public:
  explicit sender(const std::string& path) : input_{path} {}

  void run(const domain& service, const send_command& request) {
    set_handlers(service);
    const auto peer = value_or_throw(service.connect(request.address));
    update([&] { peer_ = peer; });
    if (send(stream::offer, {}) && await_go_ahead(request.node.session_timeout)) {
      start_worker();
      show_progress();
    }
    conclude();
    // The receiver's word can overtake the completions that bytes_done_ counts.
    note("sent " + summary(*length_));
  }

private:
  using buffer = std::vector<std::byte>;

  void set_handlers(const domain& service) {
    service.on_message(stream::go_ahead, [this](message) {
      update([&] {
        accepted_ = true;
        start_ = clock::now();
      });
    });
    service.on_message(stream::written, [this](message reply) { handle_written(reply); });
    service.on_message(stream::give_up, [this](message reply) {
      fail("the receiver gave up: " + escape(reply.bytes()));
    });
    service.on_event([this](const endpoint_event& event) {
      if (event.kind == event_kind::resumed) {
        update([&] { ++resumptions_; });
      } else if (event.kind == event_kind::reset || event.kind == event_kind::closed) {
        fail_with(event.cause);
      }
    });
  }

  void handle_written(message reply) {
    const auto length = decode<1>(reply.bytes());
    auto lock = std::unique_lock{mutex_};
    const bool whole = length && length_ == length->front();
    lock.unlock();
    whole ? succeed() : fail("the receiver wrote another length than was sent");
  }

  void fail_with(const error& cause) {
    auto lock = std::unique_lock{mutex_};
    const auto* const what = accepted_ ? "lost the receiver: " : "cannot reach the receiver: ";
    lock.unlock();
    fail(what + cause.message());
  }

  bool await_go_ahead(duration limit) {
    auto patience = dial_patience{"weft recv", limit};
    auto lock = std::unique_lock{mutex_};
    while (
        !changed_.wait_for(lock, dial_patience::interval, [&] { return accepted_ || decided_; })) {
      lock.unlock();
      patience.check(peer_);
      lock.lock();
    }
    return !decided_;
  }

  void show_progress() {
    if (!progress_bar::wanted()) {
      return;
    }
    const auto bar = progress_bar{input_.size()};
    auto lock = std::unique_lock{mutex_};
    while (!changed_.wait_for(lock, progress_bar::interval, [&] { return decided_; })) {
      const auto bytes = bytes_done_;
      lock.unlock();
      bar.draw(bytes, peer_.info().status == endpoint_status::degraded);
      lock.lock();
    }
  }

  void move_bytes() override {
    std::uint64_t length = 0;
    while (auto* const storage = take_buffer()) {
      const auto size = input_.read_some(*storage);
      if (size == 0) {
        update([&] { length_ = length; });
        send(stream::end, encode<1>({length}));
        return;
      }
      length += size;
      if (!send(stream::chunk, std::span{*storage}.first(size), storage)) {
        return;
      }
    }
  }

  /// Waits for a buffer that weft is done with. Null if the transfer is over.
  buffer* take_buffer() {
    auto lock = std::unique_lock{mutex_};
    if (idle_.empty() && buffers_used_ < buffers_.size()) {
      idle_.push_back(&buffers_.at(buffers_used_++));
    }
    changed_.wait(lock, [&] { return decided_ || !idle_.empty(); });
    if (decided_) {
      return nullptr;
    }
    auto* const storage = idle_.back();
    idle_.pop_back();
    lock.unlock();
    storage->resize(stream::max_chunk_bytes);
    return storage;
  }

  /// Waits for room if need be. `storage` turns idle once the receiver has the bytes.
  bool send(message_id id, std::span<const std::byte> bytes, buffer* storage = nullptr) {
    const auto done = [this, storage, size = bytes.size()](const result<>& outcome) {
      if (!outcome) {
        fail_with(outcome.error());
      } else if (storage != nullptr) {
        update([&] {
          bytes_done_ += size;
          idle_.push_back(storage);
        });
      }
    };
    while (true) {
      auto outcome = peer_.send(id, bytes, done);
      if (outcome) {
        return true;
      }
      if (outcome.error().code() == errc::would_block) {
        outcome = peer_.when_writable([this](const result<>&) { update([&] { room_ = true; }); });
      }
      if (!outcome) {
        fail_with(outcome.error());
      }
      auto lock = std::unique_lock{mutex_};
      changed_.wait(lock, [&] { return decided_ || room_; });
      room_ = false;
      if (decided_) {
        return false;
      }
    }
  }

  input_file input_;
  std::array<buffer, stream::buffer_count> buffers_;
  std::size_t buffers_used_ = 0;
  std::vector<buffer*> idle_;
  bool accepted_ = false;
  bool room_ = false;
  std::optional<std::uint64_t> length_; // Known once the input has ended.
};

} // namespace

void run(const send_command& request) {
  // Made before the runtime, so that it outlives the handlers and completions that point to it.
  const auto job = std::make_shared<sender>(request.file);
  const auto signals = stop_signals{};
  const auto on_stop = std::stop_callback{signals.token(), [&] { job->fail("interrupted"); }};
  const auto node = start_node(request.node);
  job->run(value_or_throw(node.open_domain({.name = stream::domain_name})), request);
}

} // namespace weft::cli
