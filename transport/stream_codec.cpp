#include "transport/stream_codec.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t record_bytes = tls_session::max_record_bytes;

} // namespace

std::span<const const_bytes> stream_codec::encrypted_pending() {
  // A batch is a round, or a part of a long one.
  for (auto more = tls_->output().empty(); more;) {
    const auto parts = encoder_.pending();
    const auto taken = parts.empty() ? 0 : encrypt_start_of(parts);
    if (!taken) {
      session_->break_link(taken.error());
      return {};
    }
    if (*taken != 0) {
      consume_plain(*taken);
    }
    more = encoder_.backed_up() && tls_->output().size() < max_batch_bytes;
  }
  encrypted_ = tls_->output();
  return {&encrypted_, encrypted_.empty() ? 0U : 1U};
}

result<std::size_t> stream_codec::encrypt_start_of(std::span<const const_bytes> parts) {
  std::array<std::byte, record_bytes>
      gathered; // NOLINT(*-member-init): only what is filled is read.
  auto plain = parts.front().first(std::min(parts.front().size(), record_bytes));
  if (plain.size() < record_bytes && parts.size() > 1) { // A record costs more than this copy.
    std::size_t size = 0;
    for (const auto part : parts) {
      const auto fitting = part.first(std::min(part.size(), record_bytes - size));
      copy_bytes(gathered.data() + size, fitting);
      size += fitting.size();
    }
    plain = std::span{gathered}.first(size);
  }
  return tls_->encrypt(plain).map([&] { return plain.size(); });
}

bool stream_codec::feed_encrypted(const_bytes input) {
  alignas(8) std::array<std::byte, record_bytes + 8> opened; // NOLINT(*-member-init): as above.
  for (auto first = true; session_->linked(); first = false) {
    const auto direct = decoder_.direct_target().front();
    const auto target = direct.empty() ? std::span{opened}.subspan(decoder_.alignment()) : direct;
    const auto size = tls_->open(input, target);
    if (!size) {
      return session_->break_link(size.error());
    }
    if (*size == 0) {
      if (first) {
        session_->note_partial_input(); // On a slow path a record takes seconds.
      }
      return true;
    }
    if (!(direct.empty() ? decoder_.feed(target.first(*size)) : decoder_.fed_directly(*size))) {
      break;
    }
  }
  return false;
}

void stream_codec::trim() {
  encoder_.trim();
  decoder_.trim();
  if (tls_) {
    tls_->trim();
  }
}

} // namespace weft::detail
