#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <weft/weft.hpp>

#include "bench_protocol.hpp"
#include "buffer_pool.hpp"
#include "payload_sequence.hpp"

namespace weft::cli {

/// The server's side of one client's benchmark. Shard thread only. Operations that use its memory
/// share in owning it.
class served_run : public std::enable_shared_from_this<served_run> {
public:
  served_run(domain service, shard home, endpoint client, const bench::plan& plan);

  /// Gets ready for the test, and tells the client so.
  void begin();

  /// Gives up the region, which holds on to this run.
  void end() noexcept { region_.reset(); }

  void handle_ping(message ping);
  void handle_data(message data);
  void handle_check(message check);
  void handle_ask(message ask);
  void handle_echo(request& call);
  void handle_expose(request& call);

  [[nodiscard]] result<receive_buffer> supply(std::size_t size);

private:
  void count(std::span<const std::byte> bytes) noexcept;
  void post_receive(std::uint64_t tag);
  void handle_tagged(const result<receipt>& got);
  void send_tally_when_settled();
  void send_tally();
  template <class Send>
  void send_when_writable(const Send& send);

  /// Answers the tagged ping that has just come.
  void reply_tagged(std::uint64_t tag);
  /// `bytes` must be this run's own.
  void reply(message_id id, std::span<const std::byte> bytes);

  [[nodiscard]] std::span<std::byte> slot_of(std::uint64_t index) noexcept;
  [[nodiscard]] std::uint64_t atomic_total() const noexcept;

  domain service_;
  shard home_;
  endpoint client_;
  bench::plan plan_;
  bench::slot_ring ring_{plan_};
  payload_sequence payloads_;
  buffer_pool pool_;
  std::vector<std::byte> slots_; // Where tagged messages, puts or atomics land.
  std::optional<region> region_;
  std::size_t receives_posted_ = 0;
  std::shared_ptr<served_run> kept_for_receives_; ///< This run, while any is posted.
  bool out_of_buffers_ = false;
  std::uint64_t received_ = 0;
  std::uint64_t wrong_ = 0;
  std::array<std::byte, 16> tally_{};
};

} // namespace weft::cli
