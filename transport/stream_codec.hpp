#pragma once

#include <memory>

#include "transport/protocol/stream_decoder.hpp"
#include "transport/protocol/stream_encoder.hpp"
#include "transport/tls/tls_session.hpp"

namespace weft::detail {

/// A session as one byte stream in each direction, for a link that is reliable and in order. With
/// `tls` the streams are TLS records. The log stays plain, so any link can replay it.
class stream_codec {
public:
  /// Call it just after session::attach.
  stream_codec(session& carried, std::size_t chunk_bytes, std::shared_ptr<tls_session> tls)
      : session_{&carried},
        tls_{std::move(tls)},
        encoder_{carried, chunk_bytes},
        decoder_{carried} {}

  [[nodiscard]] bool is_encrypted() const noexcept { return tls_ != nullptr; }

  /// What to write next, with no empty part. Empty if there is nothing, or it has broken the link.
  [[nodiscard]] std::span<const const_bytes> pending() {
    return tls_ ? encrypted_pending() : encoder_.pending();
  }
  /// The first `size` bytes of pending() have been taken. True if that was all of them.
  bool consume(std::size_t size) {
    if (tls_) {
      tls_->consume(size);
      return tls_->output().empty();
    }
    consume_plain(size);
    return !encoder_.backed_up();
  }
  /// Whether pending() has begun something that is not all taken.
  [[nodiscard]] bool backed_up() const noexcept {
    return encoder_.backed_up() || (tls_ && !tls_->output().empty());
  }

  /// Whether a round is under way that points into the session's log.
  [[nodiscard]] bool reads_log() const noexcept { return encoder_.backed_up(); }

  /// False once the link is gone.
  [[nodiscard]] bool feed(const_bytes input) {
    return tls_ ? feed_encrypted(input) : decoder_.feed(input);
  }
  /// For a link that is not encrypted, and reads straight into the receiver's buffers.
  [[nodiscard]] stream_decoder& plain_input() noexcept { return decoder_; }

  void trim();

private:
  // So that the cipher text is still in the cache when the link copies it.
  static constexpr std::size_t max_batch_bytes = std::size_t{256} << 10U;

  void consume_plain(std::size_t size) {
    encoder_.consume(size);
    session_->out().sent_through(encoder_.position());
  }
  [[nodiscard]] std::span<const const_bytes> encrypted_pending();
  [[nodiscard]] result<std::size_t> encrypt_start_of(std::span<const const_bytes> parts);
  [[nodiscard]] bool feed_encrypted(const_bytes input);

  session* session_;
  std::shared_ptr<tls_session> tls_;
  stream_encoder encoder_;
  stream_decoder decoder_;
  const_bytes encrypted_;
};

} // namespace weft::detail
