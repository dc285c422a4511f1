#include "transport/verbs/verbs_setup.hpp"

#include <algorithm>
#include <bit>

#include "base/exhaustion.hpp"
#include "base/slow_call.hpp"
#include "transport/protocol/frame_log.hpp"
#include "transport/protocol/wire.hpp"
#include "transport/verbs/encrypted_link.hpp"
#include "transport/verbs/packet_lane.hpp"
#include "transport/verbs/verbs_link.hpp"

namespace weft::detail {
namespace {

/// A packed queue_pair_description for each of the dialler's rails, or nothing.
struct rails_description {
  std::array<std::string, max_rails> rails{};
  secret token{};
  link_depth depth = link_depth::first();
  bool has_other_ports = false;

  void fields(auto& archive) {
    for (auto& each : rails) {
      archive(each);
    }
    archive(token);
    archive.newer(depth.credits, depth.fragments, has_other_ports);
  }
};

/// The dialler offers a queue pair on each of its ports, and the acceptor answers each from the
/// port that routes to it. Connected queue pairs prove nothing: a wrong route or MTU shows only in
/// traffic. So a rail is ready when a full packet, with its receiver's token, has gone each way.
class verbs_setup final : public link_setup {
public:
  verbs_setup(const rail_candidate& first, const link_request& request, domain_memory memory)
      : side_{request.side},
        token_{request.token},
        encrypted_{request.encrypted},
        log_bytes_{encrypted_ ? encrypted_packet_memory_bytes
                              : frame_log::memory_bytes(request.window_bytes)},
        memory_{std::move(memory)},
        candidates_(std::min(first.way.wires, max_rails), first) {}

  ~verbs_setup() override { note_probes(); }

  void add_rail(std::unique_ptr<link_setup> other) override {
    std::ranges::move(static_cast<verbs_setup&>(*other).candidates_,
                      std::back_inserter(candidates_));
  }

  result<> prepare_proposal() override {
    keep_best_rails(candidates_);
    for (auto& each : std::exchange(candidates_, {})) {
      if (auto made = create_pair(each)) {
        rails_.push_back(std::move(made));
      }
    }
    return rails_.empty() ? failure{failure_} : result<>{};
  }

  [[nodiscard]] std::string describe() const override {
    auto made = rails_description{
        .token = token_, .depth = link_depth::deepest(), .has_other_ports = has_other_ports_};
    for (std::size_t index = 0; index < rails_.size(); ++index) {
      made.rails.at(index) = rails_[index] ? pack(rails_[index]->describe()) : "";
    }
    return pack(made);
  }

  result<> join(std::string_view description) override {
    const auto peer = unpack<rails_description>(description);
    if (!peer) {
      return fail(errc::protocol_error, "the peer's description of its queue pairs is cut short");
    }
    peer_token_ = peer->token;
    peer_depth_ = {
        std::clamp(peer->depth.credits, link_depth::first().credits, link_depth::deepest().credits),
        std::clamp(peer->depth.fragments, link_depth::first().fragments,
                   link_depth::deepest().fragments)};
    auto offered = offered_rails{};
    std::ranges::transform(peer->rails, offered.begin(), &unpack<queue_pair_description>);
    rails_.resize(max_rails);
    if (side_ == role::acceptor) {
      answer(offered);
    } else {
      has_other_ports_ = peer->has_other_ports;
    }
    for (std::size_t index = 0; index < max_rails; ++index) {
      if (auto near = std::move(rails_[index]); near && offered[index]) {
        connect(index, std::move(near), *offered[index]);
      }
    }
    const auto first =
        std::ranges::find_if(rails_, [](const auto& rail) { return rail != nullptr; });
    // The log now, so that a lack of pinned memory still leaves time for another transport.
    return first == rails_.end()
               ? failure{failure_}
               : (*first)->provide_log(log_bytes_).map([](const auto& /*later*/) {});
  }

  [[nodiscard]] bool is_joining() const noexcept override {
    return std::ranges::any_of(connecting_, [](const auto& call) { return call.has_value(); });
  }

  void attend(waker& owner) override {
    clock_ = &owner;
    for (const auto& rail : rails_) {
      if (rail) {
        rail->report_to(owner);
      }
    }
  }

  result<bool> advance() override {
    auto waiting = false;
    for (std::size_t index = 0; index < max_rails; ++index) {
      if (!rails_[index] || is_ready(index)) {
        continue;
      }
      if (const auto stepped = connecting_[index] ? finish_connecting(index) : take_probe(index);
          !stepped) {
        give_up(stepped.error());
        rails_[index].reset();
      } else {
        waiting = waiting || !is_ready(index);
      }
    }
    return waiting || ready_ != 0 ? result<bool>{!waiting} : failure{failure_};
  }

  [[nodiscard]] std::size_t rails() const noexcept override {
    return static_cast<std::size_t>(std::popcount(ready_));
  }
  [[nodiscard]] bool lacks_a_rail() const noexcept override { return rails() < paired_; }
  [[nodiscard]] bool peer_has_other_ports() const noexcept override { return has_other_ports_; }
  [[nodiscard]] std::string choice() const override { return {static_cast<char>(ready_)}; }

  result<mapping> commit(std::string_view chosen) override {
    const unsigned wanted = chosen.empty() ? 0U : static_cast<std::uint8_t>(chosen.front());
    if (wanted == 0 || (wanted & ~ready_) != 0) {
      return fail(errc::protocol_error, "the peer committed to an RDMA link that it never probed");
    }
    note_probes();
    ready_ = wanted;
    for (std::size_t index = 0; index < max_rails; ++index) {
      if (!is_ready(index)) {
        connecting_[index].reset();
        rails_[index].reset();
      }
    }
    std::erase(rails_, nullptr);
    return rails_.front()->provide_log(log_bytes_).map([&](const mapping& memory) {
      return encrypted_ ? nullptr : memory;
    });
  }

  std::unique_ptr<link> start(std::unique_ptr<stream> connection,
                              const link_context& context) override {
    if (encrypted_) { // The cipher is the limit, so more rails would add nothing.
      return make_encrypted_link(std::move(std::exchange(rails_, {}).front()),
                                 std::move(connection), context);
    }
    return make_verbs_link(std::move(rails_), std::move(connection), memory_, context);
  }

private:
  struct attempted_pair {
    std::shared_ptr<queue_groups> groups;
    std::uint8_t port;
    gid peer;
  };

  [[nodiscard]] bool is_ready(std::size_t index) const noexcept {
    return (ready_ >> index & 1U) != 0;
  }

  /// A reason that may pass is kept over one that will not.
  void give_up(const error& why) {
    failure_ = failure_.code() == errc::unreachable ? why : failure_;
  }

  /// Null after a failure.
  [[nodiscard]] std::unique_ptr<queue_pair> create_pair(rail_candidate& chosen) {
    auto made =
        chosen.groups->find_share(encrypted_ ? protection::apart : protection::shared)
            .and_then([&](auto group) {
              return queue_pair::create(std::move(group), chosen.way, std::move(chosen.loan));
            });
    if (!made) {
      give_up(made.error());
    }
    return std::move(made).value_or(nullptr);
  }

  void answer(const offered_rails& offered) {
    auto paired = pair_rails(std::exchange(candidates_, {}), offered);
    if (!paired) {
      return give_up(paired.error());
    }
    has_other_ports_ = paired->has_others;
    for (std::size_t index = 0; index < max_rails; ++index) {
      if (auto& chosen = paired->rails[index]) {
        attempted_[index] = {chosen->groups, chosen->way.port, offered[index]->address.global_id};
        rails_[index] = create_pair(*chosen);
      }
    }
  }

  /// So that the peer's next dial gets another pairing where this one did not work.
  void note_probes() noexcept {
    for (std::size_t index = 0; index < max_rails; ++index) {
      if (const auto tried = std::exchange(attempted_[index], std::nullopt)) {
        persistently(
            [&] { tried->groups->owner().note_probe(tried->port, tried->peer, is_ready(index)); });
      }
    }
  }

  void connect(std::size_t index, std::unique_ptr<queue_pair> near,
               const queue_pair_description& far) {
    ++paired_;
    near->set_peer_depth(peer_depth_);
    if (auto step = near->prepare_to_connect(far)) {
      connecting_[index].emplace(&near->owner(), std::move(*step));
      rails_[index] = std::move(near);
    } else {
      give_up(step.error());
    }
  }

  result<> finish_connecting(std::size_t index) {
    const auto connected = connecting_[index]->outcome();
    if (!connected) {
      clock_->wake_by(connecting_[index]->next_look(clock_->now()));
      return {};
    }
    connecting_[index].reset();
    return connected->and_then(
        [&] { return side_ == role::dialler ? send_probe(*rails_[index]) : result<>{}; });
  }

  /// It needs no credit: its receive is posted again before the link begins.
  [[nodiscard]] result<> send_probe(queue_pair& rail) const {
    const auto& zeros = rail.group().zeros();
    const auto filler = const_bytes{static_cast<const std::byte*>(zeros.addr), zeros.length};
    return rail.keep_token(peer_token_).and_then([&](const ibv_sge& token) {
      rail.send(std::array{token, element_of(filler.subspan(token.length), zeros)},
                std::bit_cast<std::uint32_t>(packet_label{.kind = packet_kind::probe}),
                {work::owner::drain});
      return rail.post();
    });
  }

  result<> take_probe(std::size_t index) {
    auto& rail = *rails_[index];
    const auto first = rail.next_received();
    if (!first) {
      return rail.fault()
                 ? fail(errc::link_lost, rail.fault().message() + "; check the route and the MTU")
                 : result<>{};
    }
    const auto shown = load<secret>(rail.group().slots().at(first->slot).data());
    rail.group().slots().recycle(first->slot);
    if (std::bit_cast<packet_label>(first->immediate).kind != packet_kind::probe ||
        first->size != queue_group::packet_bytes || !same_secret(shown, token_)) {
      return fail(errc::protocol_error,
                  "the peer's first RDMA packet was not a probe with its token");
    }
    return rail.group()
        .post_recycled()
        .and_then([&] { return side_ == role::acceptor ? send_probe(rail) : result<>{}; })
        .map([&] { ready_ |= 1U << index; });
  }

  role side_;
  secret token_;
  secret peer_token_{};
  link_depth peer_depth_ = link_depth::first();
  bool has_other_ports_ = false; ///< The acceptor has.
  bool encrypted_;
  std::size_t log_bytes_;
  domain_memory memory_;
  waker* clock_ = nullptr;
  std::vector<rail_candidate> candidates_; ///< Until the queue pairs are made.
  std::array<std::optional<attempted_pair>, max_rails> attempted_; ///< By the acceptor.
  std::array<std::optional<slow_call>, max_rails> connecting_;
  rail_list rails_; ///< From join() to commit(): by the dialler's numbers, with gaps.
  std::size_t paired_ = 0;
  unsigned ready_ = 0; ///< A bit for each rail.
  error failure_{errc::unreachable, "the two sides have no RDMA ports that reach each other"};
};

} // namespace

std::unique_ptr<link_setup> make_verbs_setup(const rail_candidate& first,
                                             const link_request& request, domain_memory memory) {
  return std::make_unique<verbs_setup>(first, request, std::move(memory));
}

} // namespace weft::detail
