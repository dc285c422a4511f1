#include "transport/protocol/status_pages.hpp"

#include "base/failure.hpp"
#include "base/text.hpp"
#include "transport/protocol/wire.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t max_error_bytes = 1024;

/// Each record is packed as a string of its own, so that a later version can add fields to it.
enum class record_type : std::uint8_t {
  actor = 1,
  peer = 2,
  method = 3,
  key = 4,
  refused_dials = 5,
  refused_peers = 6,
};

constexpr std::int64_t no_age = -1;

struct wire_error {
  explicit wire_error(const error& source = {})
      : code{source.code()},
        cause{source.cause()},
        text{source ? source.message().substr(0, max_error_bytes) : ""} {}

  [[nodiscard]] error unpacked() const {
    return code == errc::none ? error{} : error{code, escaped(text), cause};
  }

  errc code;
  errc cause;
  std::string text;
};

struct actor_record {
  actor_report it{};
  wire_error last{it.last_error};

  void fields(auto& archive) {
    archive(it.path, it.status, it.restarts, last.code, last.cause, last.text);
  }
};

struct peer_record {
  endpoint_info it{};
  wire_error last{it.last_error};

  void fields(auto& archive) {
    archive(it.status, it.peer_name, it.peer_address.host, it.peer_address.port,
            it.peer_incarnation, it.session_id, it.channel, it.connection_id, it.link, it.epoch,
            it.shard, last.code, last.cause, last.text, it.authenticated, it.encrypted, it.fallback,
            it.reconnects, it.send_backlog_bytes, it.receive_backlog_bytes, it.stalled);
    std::uint8_t dialler = !it.dialled ? 0 : *it.dialled ? 1 : 2;
    std::int64_t age_ns = it.last_error_age ? it.last_error_age->count() : no_age;
    archive.newer(dialler, age_ns, it.peer_stalled, it.calls_failed_in_a_row);
    it.dialled = dialler != 0 ? std::optional{dialler == 1} : std::nullopt;
    it.last_error_age = age_ns >= 0 ? std::optional{duration{age_ns}} : std::nullopt;
  }
};

struct method_record {
  method_report it{};

  void fields(auto& archive) { archive(it.name, it.made, it.served); }
};

struct authentication_record {
  explicit authentication_record(authentication_report report = {}) : it{std::move(report)} {}

  authentication_report it;
  wire_error last{it.last_error};

  void fields(auto& archive) {
    archive(it.failures, it.last_error_age, last.code, last.cause, last.text);
  }
};

template <class Record>
bool take_record(std::string_view packed, decltype(Record::it)& report) {
  auto record = unpack<Record>(packed);
  if (record) {
    report = std::move(record->it);
    if constexpr (requires { record->last; }) {
      report.last_error = record->last.unpacked();
    }
  }
  return record.has_value();
}

/// A type that it does not know is a later release's.
bool take_record(record_type type, std::string_view packed, node_status& status) {
  switch (type) {
    case record_type::actor: return take_record<actor_record>(packed, status.actors.emplace_back());
    case record_type::peer: return take_record<peer_record>(packed, status.peers.emplace_back());
    case record_type::method:
      return take_record<method_record>(packed, status.methods.emplace_back());
    case record_type::key: status.key_fingerprints.emplace_back(packed); break;
    case record_type::refused_dials:
      return take_record<authentication_record>(packed, status.refused_dials);
    case record_type::refused_peers:
      return take_record<authentication_record>(packed, status.refused_peers);
  }
  return true;
}

} // namespace

result<node_status> unpack_status(const handshake::hello& peer, std::string_view packed) {
  auto status = node_status{peer.name, peer.domain};
  for (auto reader = wire_reader{packed}; !reader.at_end();) {
    auto type = record_type{};
    auto record = std::string{};
    reader(type, record);
    if (!reader.whole() || !take_record(type, record, status)) {
      return fail(errc::protocol_error, "the node's status is malformed");
    }
  }
  return status;
}

std::string pack_status(node_status status) {
  auto writer = wire_writer{};
  for (auto& actor : status.actors) {
    writer(record_type::actor, pack(actor_record{std::move(actor)}));
  }
  for (auto& peer : status.peers) {
    writer(record_type::peer, pack(peer_record{std::move(peer)}));
  }
  for (auto& method : status.methods) {
    writer(record_type::method, pack(method_record{std::move(method)}));
  }
  for (const auto& fingerprint : status.key_fingerprints) {
    writer(record_type::key, fingerprint);
  }
  writer(record_type::refused_dials, pack(authentication_record{status.refused_dials}));
  writer(record_type::refused_peers, pack(authentication_record{status.refused_peers}));
  return std::move(writer.bytes);
}

} // namespace weft::detail
