#pragma once

#include <functional>
#include <map>

#include "fuzz/script.hpp"
#include "transport/protocol/session.hpp"

namespace weft::detail::fuzz {

/// What a host does of its own accord.
enum class deed : std::uint8_t {
  start, ///< An operation, of `kind` and `size`.
  flush,
  answer, ///< The oldest call that was put off, with `size` bytes, and the oldest deferred or lent
          ///< one.
  hold,
  run_short, ///< Until resume, whatever needs memory has to wait.
  resume,
  expire, ///< Every operation that has a deadline.
  revoke, ///< All memory that large puts and gets are using.
  probe,
  trim,
  finish,
  widen, ///< The window, as on a long path, or narrow it if `size` is zero.
  last = widen,
};

/// A message's id tells the handler what to do.
enum class reaction : std::uint8_t { accept, no_handler, fail, hold, send, put_off };

/// A deed as it is in a script. Any bytes are one.
struct host_order {
  static constexpr std::uint8_t has_deadline = 0x40; ///< In `flags`, beside those of a frame.

  deed what = deed::start;
  operation_kind kind = operation_kind::message;
  std::uint8_t flags = 0;
  reaction id = reaction::accept;
  std::uint32_t size = 0;
};

/// A session under a host that has no actors. The host reads every byte that it is given, frees
/// every buffer as soon as it may, and checks the session's promises whatever the peer says.
class subject final : session_host, operation_target {
public:
  static constexpr std::size_t window_bytes = min_window_bytes;
  static constexpr std::size_t widest_window_bytes = 2 * window_bytes;
  static constexpr std::size_t max_payload_bytes = std::size_t{512} << 10U;

  subject() { talk_.speak(negotiate(handshake::hello{}, handshake::hello{})); }

  /// Ends the session, after which every operation must have had its result.
  ~subject() override;

  /// `halt` stops the new link when it is dropped.
  void attach(mapping log_memory, std::function<void()> halt);
  void detach();

  void carry_out(host_order order);

  /// Whether the link is one whose window can change.
  bool has_long_path = false;

  /// Call it between steps.
  void check();

  [[nodiscard]] session& talk() noexcept { return talk_; }
  [[nodiscard]] bool linked() const noexcept { return talk_.linked(); }
  [[nodiscard]] std::uint64_t epoch() const noexcept { return epoch_; }

  /// Why a link was last dropped for the peer's fault, if one was.
  [[nodiscard]] const error& offence() const noexcept { return offence_; }

  /// Runs whenever the host is handed the peer's bytes, before it reads them.
  std::function<void()> on_bytes;

  /// Where a large message is sent from, if it is not empty and is long enough.
  const_bytes region;

private:
  errc deliver(message_id id, const_bytes body, receive_buffer* landed) override;
  loan_outcome deliver_in_place(message_id id, message_number number,
                                const borrowed_bytes& lent) override;
  result<receive_buffer> supply(message_id id, std::size_t size) override;
  result<receive_buffer> allocate_reply(std::size_t size) override;
  void rejected(message_id /*id*/, errc why) override;
  void complete(operation ended, const result<>& outcome) override;
  void answered(operation& ended, const answer& given) override;
  void replied(callback<parcel>& done, bool /*wakes_caller*/, call_timing /*timing*/,
               const_bytes reply) override;
  void put_failed(message_number put) override;
  void drop_link(const error& why) override;

  errc serve(const arrival& small) override;
  result<target_buffer> find_target_buffer(const arrival& large, std::size_t size,
                                           bool peer_can_defer) override;
  errc serve_landed(const arrival& large, target_buffer& landed) override;
  errc take_rma_notification(const arrival& done) override;
  result<lent_region> lend(const remote_range& named) override;
  bool defer(const arrival& large, std::size_t size) override;
  void serve_fetched(target_buffer& landed) override;
  void forget(message_number message) override { deferred_.erase(message); }
  void start_over_from(message_number /*message*/) override {}
  void abandon(message_number request, errc /*why*/) override { std::erase(calls_, request); }
  bool owes_replies() override { return !calls_.empty(); }

  void start(const host_order& order);
  [[nodiscard]] bool list_ranges(const host_order& order);
  void acknowledge_put_error();
  [[nodiscard]] operation open_operation(const host_order& order);
  void close_operation(std::uint64_t index);
  void send_answer(message_number request, std::size_t size,
                   std::shared_ptr<in_flight_reference> guard);
  [[nodiscard]] errc serve_call(const arrival& call, std::size_t size);
  [[nodiscard]] result<receive_buffer> allocate(std::size_t size);
  [[nodiscard]] std::shared_ptr<in_flight_reference> make_reference();
  void match_deferred(bool wants_data);
  void note_turn();
  void note_landed(std::size_t size);
  void read(const_bytes bytes) const;

  std::function<void()> halt_;
  std::uint64_t epoch_ = 0;
  error offence_;
  std::vector<bool> ended_; ///< For each operation that was started.
  std::vector<message_number> calls_;
  std::map<message_number, std::size_t> deferred_; ///< Sizes; zero for a loan that is held.
  std::vector<message_number> failed_puts_;
  std::size_t memory_left_ = std::size_t{4} << 20U; ///< It keeps every input quick.
  std::size_t widest_so_far_ = window_bytes;
  std::uint64_t revocations_ = 0;
  std::uint64_t landed_bytes_ = 0;
  std::uint64_t progress_ = 0;
  message_number next_turn_ = 0;
  bool held_ = false;
  bool short_of_memory_ = false;
  traffic_counters counters_;
  session talk_{window_bytes, *this, *this, counters_};
};

} // namespace weft::detail::fuzz
