#include "fuzz/tls_peer.hpp"

#include <array>

namespace weft::detail::fuzz {
namespace {

std::shared_ptr<const credentials> key_made_of(char letter) {
  auto options = domain_options{};
  options.auth_key = std::string(32, letter);
  return credentials::load(options).value();
}

bool open_all(tls_session& receiver, const_bytes records) {
  static auto plain = std::array<std::byte, tls_session::max_record_bytes>{};
  while (true) {
    const auto size = receiver.open(records, plain);
    if (!size || *size == 0) {
      return size.has_value();
    }
  }
}

} // namespace

const std::shared_ptr<const credentials>& right_key() {
  static const auto key = key_made_of('r');
  return key;
}

const std::shared_ptr<const credentials>& wrong_key() {
  static const auto key = key_made_of('w');
  return key;
}

tls_peer::tls_peer(std::shared_ptr<const credentials> proof, role side)
    : session_{tls_session::begin(std::move(proof), side).value()} {}

std::shared_ptr<tls_session> tls_peer::connect() {
  auto tested = tls_session::begin(right_key(), role::acceptor).value();
  for (int flight = 0; flight < 2; ++flight) {
    open_all(*tested, bytes_of_text(say()));
    hear(tested->output());
    tested->consume(tested->output().size());
  }
  require(tested->established() && session_->established(), "two ends with one key meet");
  return tested;
}

bool tls_peer::hear(const_bytes records) {
  return open_all(*session_, records);
}

std::string tls_peer::say(const_bytes plain) {
  if (session_->established() && !plain.empty()) {
    std::ignore = session_->encrypt(plain); // It fails after an alert, and then says nothing.
  }
  auto records = std::string{text_of_bytes(session_->output())};
  session_->consume(records.size());
  return records;
}

} // namespace weft::detail::fuzz
