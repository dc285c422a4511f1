#include "transport/tls/tls_session.hpp"

#include <utility>

#include <fmt/format.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/exhaustion.hpp"
#include "base/failure.hpp"
#include "transport/protocol/handshake.hpp"
#include "transport/tls/credentials.hpp"
#include "transport/tls/openssl.hpp"

namespace weft::detail {
namespace {

// RFC 8446 allows AES-GCM 2^24.5 full records under one key, and OpenSSL 3.0 does not count them.
constexpr std::uint64_t max_records_under_key = std::uint64_t{1} << 22U;

std::string text_of(const ASN1_STRING* field) {
  unsigned char* text = nullptr;
  const int size = ::ASN1_STRING_to_UTF8(&text, field);
  auto copy = size > 0 ? std::string(text, text + size) : "";
  OPENSSL_free(text);
  return copy;
}

std::string name_in(const X509& certificate) {
  const auto names = openssl_ptr<GENERAL_NAMES, GENERAL_NAMES_free>{static_cast<GENERAL_NAMES*>(
      ::X509_get_ext_d2i(&certificate, NID_subject_alt_name, nullptr, nullptr))};
  for (int index = 0; index < sk_GENERAL_NAME_num(names.get()); ++index) {
    const auto* name = sk_GENERAL_NAME_value(names.get(), index);
    if (name->type == GEN_DNS || name->type == GEN_URI) {
      return text_of(name->d.ia5);
    }
  }
  const auto* subject = ::X509_get_subject_name(&certificate);
  const int index = ::X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
  return index < 0 ? ""
                   : text_of(::X509_NAME_ENTRY_get_data(::X509_NAME_get_entry(subject, index)));
}

} // namespace

const BIO_METHOD* tls_session::memory_method() {
  static const auto* const method = [] {
    auto* made = ::BIO_meth_new(BIO_TYPE_SOURCE_SINK, "weft");
    if (made == nullptr) {
      throw std::bad_alloc{};
    }
    ::BIO_meth_set_read_ex(made, [](BIO* pipe, char* target, std::size_t room, std::size_t* size) {
      auto* input = static_cast<tls_session*>(::BIO_get_data(pipe))->input_;
      *size = input != nullptr ? std::min(room, input->size()) : 0;
      if (*size == 0) {
        BIO_set_retry_read(pipe);
        return 0;
      }
      BIO_clear_retry_flags(pipe);
      copy_bytes(reinterpret_cast<std::byte*>(target), input->first(*size));
      *input = input->subspan(*size);
      return 1;
    });
    ::BIO_meth_set_write_ex(
        made, [](BIO* pipe, const char* data, std::size_t size, std::size_t* taken) {
          auto& owner = *static_cast<tls_session*>(::BIO_get_data(pipe));
          const auto* bytes = reinterpret_cast<const std::byte*>(data);
          BIO_clear_retry_flags(pipe);
          try {
            const auto may_fail = fallible_section{}; // Waiting here would hold up a fork.
            owner.output_.append({bytes, size});
          } catch (const std::bad_alloc&) {
            owner.output_overflowed_ = true;
            return 0; // It must not unwind through C.
          }
          *taken = size;
          return 1;
        });
    ::BIO_meth_set_ctrl(
        made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  return method;
}

result<std::shared_ptr<tls_session>> tls_session::begin(
    std::shared_ptr<const credentials> own_credentials, role side, bool resuming) {
  const auto usable = openssl_use{};
  if (!usable) {
    return openssl_use::refusal();
  }
  auto made = std::make_shared<tls_session>();
  made->credentials_ = std::move(own_credentials);
  made->connection_ = {::SSL_new(made->credentials_->context()), openssl_deleter<::SSL_free>{}};
  auto* connection = made->connection_.get();
  auto* pipe = connection != nullptr ? ::BIO_new(memory_method()) : nullptr;
  if (pipe == nullptr) {
    return fail(errc::system_error, "starting TLS: " + take_openssl_error());
  }
  SSL_set_app_data(connection, &made->unknown_key_);
  ::BIO_set_data(pipe, made.get());
  ::BIO_set_init(pipe, 1);
  ::SSL_set_bio(connection, pipe, pipe);
  side == role::dialler ? ::SSL_set_connect_state(connection) : ::SSL_set_accept_state(connection);
  if (resuming) {
    // It is only a hint, so neither a failure here nor an acceptor that ignores it does any harm.
    ::SSL_set_alpn_protos(connection,
                          reinterpret_cast<const unsigned char*>(resumption_hint.data()),
                          resumption_hint.size());
  }
  if (side == role::acceptor && !made->credentials_->keys().empty()) {
    // To OpenSSL a key is a session to resume, which it will not do while it asks for certificates.
    // Without a certificate of its own, this side can finish no handshake but one with a key.
    ::SSL_set_verify(connection, SSL_VERIFY_NONE, nullptr);
  }
  return made->shake_hands().map([&] { return made; });
}

result<> tls_session::shake_hands() {
  auto* connection = connection_.get();
  ::ERR_clear_error();
  if (const int status = ::SSL_do_handshake(connection); status != 1) {
    return ::SSL_get_error(connection, status) == SSL_ERROR_WANT_READ ? result<>{}
                                                                      : failure{fault()};
  }
  if (!credentials_->keys().empty()) {
    established_ = ::SSL_session_reused(connection) == 1; // That is how a key's use shows.
  } else if (const auto* certificate = ::SSL_get0_peer_certificate(connection)) {
    peer_name_ = name_in(*certificate);
    established_ = !peer_name_->empty() && peer_name_->size() <= max_name_bytes;
  }
  return established_ ? result<>{}
                      : fail(errc::authentication_failed,
                             "authentication failed: the peer has shown neither the key nor a "
                             "certificate with a name of 1 to 255 bytes");
}

std::string tls_session::key_mismatch() const {
  const auto own = fingerprints_of(credentials_->keys());
  if (::SSL_is_server(connection_.get()) == 0) {
    return fmt::format(
        "the peer does not accept this node's, whose fingerprint is {}; `weft keygen --fingerprint "
        "FILE` shows those of the peer's file",
        own.front());
  }
  return fmt::format("the peer dialled with {}, and this node has {}",
                     unknown_key_.empty() ? "none that could be read"
                                          : "the one whose fingerprint is " + unknown_key_,
                     fmt::join(own, " and "));
}

error tls_session::fault() {
  const bool lacked_memory = ::ERR_GET_REASON(::ERR_peek_error()) == ERR_R_MALLOC_FAILURE ||
                             std::exchange(output_overflowed_, false);
  const auto reason = take_openssl_error();
  if (lacked_memory) {
    return out_of_memory();
  }
  if (heard_) {
    return {errc::protocol_error, "an encrypted record was damaged on its way (" + reason + ")"};
  }
  if (!credentials_->keys().empty()) {
    return {errc::authentication_failed,
            "authentication failed: the two sides do not share a key: " + key_mismatch()};
  }
  const auto verdict = ::SSL_get_verify_result(connection_.get());
  const auto why =
      verdict != X509_V_OK
          ? std::string{"the peer's certificate: "} + ::X509_verify_cert_error_string(verdict)
          : "the peer has no certificate, or does not accept this node's";
  return {errc::authentication_failed, "authentication failed: " + why + " (" + reason + ")"};
}

result<std::size_t> tls_session::open(const_bytes& input, mutable_bytes target) {
  const auto usable = openssl_use{};
  if (!usable) {
    return openssl_use::refusal();
  }
  auto* connection = connection_.get();
  input_ = &input;
  auto outcome = established_ ? result<>{} : shake_hands();
  std::size_t size = 0;
  if (established_ && (!input.empty() || ::SSL_pending(connection) != 0) &&
      ::SSL_read_ex(connection, target.data(), target.size(), &size) != 1 &&
      !SSL_want_read(connection)) {
    outcome = failure{fault()};
  }
  input_ = nullptr;
  heard_ = heard_ || size != 0;
  return outcome.map([size] { return size; });
}

result<> tls_session::encrypt(const_bytes plain) {
  const auto usable = openssl_use{};
  if (!usable) {
    return openssl_use::refusal();
  }
  records_under_key_ += 1 + plain.size() / max_record_bytes;
  if (records_under_key_ >= max_records_under_key &&
      ::SSL_key_update(connection_.get(), SSL_KEY_UPDATE_NOT_REQUESTED) == 1) {
    records_under_key_ = 0;
  }
  if (std::size_t size = 0;
      ::SSL_write_ex(connection_.get(), plain.data(), plain.size(), &size) != 1) {
    auto why = fail(errc::link_lost, "encrypting: " + take_openssl_error());
    return output_overflowed_ ? failure{out_of_memory()} : why;
  }
  return {};
}

void tls_session::consume(std::size_t size) noexcept {
  output_.consume(size);
  if (output().empty()) {
    output_.clear();
  }
}

void tls_session::trim() {
  if (output().empty()) {
    output_ = {};
  }
  // Before 3.0.14, OpenSSL frees a buffer that still has a record's header (CVE-2024-4741).
  if (const auto usable = openssl_use{};
      usable && ::SSL_has_pending(connection_.get()) == 0 &&
      std::string_view{::SSL_rstate_string(connection_.get())} == "RH") {
    ::SSL_free_buffers(connection_.get());
  }
}

} // namespace weft::detail
