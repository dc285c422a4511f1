#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>

#include <weft/endpoint.hpp>

namespace weft {

namespace detail {
class call_table;
} // namespace detail

/// The bytes of a request or a reply. It owns them, and copies may share them. Beyond a few dozen
/// bytes, a request's count against the receive budget; a reply's are the caller's own. Any thread.
class parcel {
public:
  /// Aligned to 8 bytes. Valid until this parcel is moved or destroyed.
  [[nodiscard]] std::span<const std::byte> bytes() const noexcept {
    return {outside_ ? outside_.get() : inside_.data(), size_};
  }

  /// As payload::release_from_budget, for a request's bytes and all copies. One thread at a time.
  void release_from_budget() const;

private:
  friend class detail::delivery;

  std::shared_ptr<const std::byte> outside_;
  std::size_t size_ = 0;
  std::array<std::byte, 48> inside_{};
};

/// A peer's call. It may be kept, and answered later and from any thread, but only once. Destroying
/// it unanswered fails the call with `request_dropped`.
class request {
public:
  request(request&& other) noexcept = default;
  request& operator=(request&& other) noexcept;
  request(const request&) = delete;
  request& operator=(const request&) = delete;
  ~request();

  [[nodiscard]] message_id id() const noexcept { return id_; }
  [[nodiscard]] std::span<const std::byte> bytes() const noexcept { return bytes_.bytes(); }
  /// The same bytes. Copy it to keep them for longer than the request.
  [[nodiscard]] const parcel& body() const noexcept { return bytes_; }
  [[nodiscard]] const weft::endpoint& endpoint() const noexcept { return from_; }

  /// Valid until this request is moved or destroyed.
  [[nodiscard]] metadata_view metadata() const noexcept { return metadata_view{metadata_}; }

  /// When the caller's time-out ends, by this machine's clock. It errs on the late side, by about
  /// the time that a message takes. From release 0.1, it counts from when the handler got the call.
  [[nodiscard]] std::optional<std::chrono::steady_clock::time_point> deadline() const noexcept {
    return deadline_;
  }

  /// Stopped, on the endpoint's shard, when the caller says that it has cancelled or timed out, or
  /// the session ends. A reply after that is dropped. A frozen caller says nothing: see deadline().
  [[nodiscard]] std::stop_token stop_token() const;

  /// As endpoint::hold_open, for a call that may last. It works until this side has sent its last
  /// message. The call then no longer counts against the requests that the host may hold.
  [[nodiscard]] result<weft::endpoint> hold_open() const;

  /// Copies the bytes. It never blocks and needs no credit.
  void reply(std::span<const std::byte> bytes);

  /// A large reply is not copied: weft holds `owner` for as long as it needs the bytes.
  void reply(std::span<const std::byte> bytes, std::shared_ptr<void> owner);

  /// The caller gets `remote_error`, with this code as its cause, this error::status, and up to
  /// 4 KiB of this message.
  void fail(const error& why);

private:
  friend class detail::call_table;

  request() noexcept = default;

  weft::endpoint from_;
  parcel bytes_;
  std::string metadata_;
  std::optional<std::chrono::steady_clock::time_point> deadline_;
  std::uint64_t number_ = 0;
  message_id id_{};
  bool answered_ = false;
};

/// Runs on the endpoint's shard, in order with the endpoint's messages. It must not block.
using call_handler = std::function<void(request)>;

} // namespace weft
