#include "transport/protocol/status_pages.hpp"

#include "base/failure.hpp"
#include "base/text.hpp"
#include "transport/protocol/wire.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t max_error_bytes = 1024;

/// Each record is packed as a string of its own, so that a later version can add fields to it.
enum class record_type : std::uint8_t { actor = 1, peer = 2 };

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
  }
};

template <class Record, class Report>
bool take_record(std::string_view packed, std::vector<Report>& reports) {
  auto record = unpack<Record>(packed);
  if (record) {
    record->it.last_error = record->last.unpacked();
    reports.push_back(std::move(record->it));
  }
  return record.has_value();
}

} // namespace

result<node_status> unpack_status(const handshake::hello& peer, std::string_view packed) {
  auto status = node_status{peer.name, peer.domain};
  for (auto reader = wire_reader{packed}; !reader.at_end();) {
    auto type = record_type{};
    auto record = std::string{};
    reader(type, record);
    if (!reader.whole() ||
        (type == record_type::actor && !take_record<actor_record>(record, status.actors)) ||
        (type == record_type::peer && !take_record<peer_record>(record, status.peers))) {
      return fail(errc::protocol_error, "the node's status is malformed");
    }
  }
  return status;
}

std::string pack_status(std::vector<actor_report> actors, std::vector<endpoint_info> peers) {
  auto writer = wire_writer{};
  for (auto& actor : actors) {
    writer(record_type::actor, pack(actor_record{std::move(actor)}));
  }
  for (auto& peer : peers) {
    writer(record_type::peer, pack(peer_record{std::move(peer)}));
  }

  return std::move(writer.bytes);
}

} // namespace weft::detail
