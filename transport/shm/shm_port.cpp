#include "transport/shm/shm_port.hpp"

#include <bit>

#include "base/failure.hpp"
#include "transport/protocol/wire.hpp"
#include "transport/shm/rendezvous.hpp"
#include "transport/shm/shm_link.hpp"

namespace weft::detail {
namespace {

struct shm_description {
  rendezvous_ticket ticket;
  std::uint64_t log_capacity = 0;

  void fields(auto& archive) {
    ticket.fields(archive);
    archive(log_capacity);
  }
};

/// The dialler listens. The acceptor calls and hands its memory over; the dialler answers with its
/// own, which the acceptor picks up at the commit.
class shm_setup final : public link_setup {
public:
  shm_setup(role side, sealed_memory memory, std::size_t log_capacity,
            std::shared_ptr<region_table> regions)
      : side_{side},
        ours_{std::move(memory.memory), log_capacity},
        file_{std::move(memory.file)},
        regions_{std::move(regions)} {}

  [[nodiscard]] result<> listen() {
    return new_ticket()
        .and_then([&](const rendezvous_ticket& ticket) { return listen_at(ticket_ = ticket); })
        .map([&](descriptor socket) { socket_ = std::move(socket); });
  }

  [[nodiscard]] std::string describe() const override {
    return pack(shm_description{ticket_, ours_.log_capacity});
  }

  result<> join(std::string_view description) override {
    const auto peer = unpack<shm_description>(description);
    if (!peer || !std::has_single_bit(peer->log_capacity) ||
        peer->log_capacity < min_window_bytes || peer->log_capacity > max_window_bytes) {
      return fail(errc::protocol_error, "the peer described its shared memory wrongly");
    }
    theirs_.log_capacity = peer->log_capacity;
    const auto hand_over = [&](descriptor socket) {
      socket_ = std::move(socket);
      ours_.token() = ticket_.token[0] | 1U;
      return send_memory(socket_, ticket_, file_);
    };
    if (side_ == role::acceptor) {
      return call_at(ticket_ = peer->ticket).and_then(hand_over);
    }
    return accept_caller(socket_, ticket_).and_then([&](caller found) {
      return map_theirs(found.file).and_then([&] { return hand_over(std::move(found.socket)); });
    });
  }

  result<mapping> commit(std::string_view /*chosen*/) override {
    auto mapped = result<>{};
    if (side_ == role::acceptor) {
      mapped = receive_memory(socket_, ticket_).and_then([&](const descriptor& file) {
        return map_theirs(file);
      });
    }
    return mapped.map([&] { return ours_.log(); });
  }

  std::unique_ptr<link> start(std::unique_ptr<stream> /*connection*/,
                              const link_context& context) override {
    return make_shm_link(std::move(ours_), std::move(theirs_), std::move(socket_),
                         std::move(regions_), context);
  }

private:
  [[nodiscard]] result<> map_theirs(const descriptor& file) {
    return map_sealed(file, segment::bytes(theirs_.log_capacity)).map([&](mapping memory) {
      theirs_.memory = std::move(memory);
    });
  }

  role side_;
  segment ours_;
  segment theirs_;
  descriptor file_;
  std::shared_ptr<region_table> regions_;
  descriptor socket_;
  rendezvous_ticket ticket_;
};

class shm_nic final : public link_source {
public:
  explicit shm_nic(std::shared_ptr<region_table> regions) noexcept : regions_{std::move(regions)} {}

  result<std::unique_ptr<link_setup>> open(const link_request& request) override {
    auto memory = create_sealed(segment::bytes(request.window_bytes));
    if (!memory) {
      return failure{memory.error()};
    }
    auto setup = std::make_unique<shm_setup>(request.side, std::move(*memory), request.window_bytes,
                                             regions_);
    if (request.side == role::dialler) {
      if (const auto listening = setup->listen(); !listening) {
        return failure{listening.error()};
      }
    }
    return setup;
  }

private:
  std::shared_ptr<region_table> regions_;
};

class shm_port final : public port {
public:
  [[nodiscard]] transport kind() const noexcept override { return transport::shm; }
  result<std::unique_ptr<link_source>> open_nic(const domain_memory& memory) override {
    return std::make_unique<shm_nic>(memory.regions);
  }
};

} // namespace

transport_report probe_shm() {
  const auto trial = shm_nic{{}}.open({role::dialler, {}, min_window_bytes});
  if (trial ||
      is_exhaustion(trial.error())) { // That may pass, and each link will say so until then.
    return {.kind = transport::shm, .usable = true};
  }
  return {.kind = transport::shm,
          .reason = trial.error().message(),
          .remedy =
              "use Linux 5.1 or later, and allow memfd_create and Unix sockets in the "
              "sandbox's profile"};
}

std::shared_ptr<port> make_shm_port() {
  return std::make_shared<shm_port>();
}

} // namespace weft::detail
