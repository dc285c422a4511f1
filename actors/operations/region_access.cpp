#include "actors/operations/region_access.hpp"

#include <algorithm>

#include "actors/endpoint/endpoint_state.hpp"

namespace weft::detail {

/// In its shard's list for as long as the transfer lasts. Shard thread only.
class region_claim final : public claim {
public:
  region_claim(endpoint_state& peer, const region_access& access)
      : peer_{&peer},
        permits_{access.permits},
        list_{peer.node().shards[peer.shard()].claims.get()},
        place_{list_->insert(list_->end(), this)} {}
  ~region_claim() override { list_->erase(place_); }

  [[nodiscard]] bool withdrawn() const noexcept override {
    return std::ranges::any_of(permits_, [](const auto& each) { return each->revoked.load(); });
  }

  [[nodiscard]] endpoint_state& peer() const noexcept { return *peer_; }

  /// Holds `token` until this claim has ended.
  void delay(std::shared_ptr<void> token) { delayed_.push_back(std::move(token)); }

private:
  endpoint_state* peer_;
  decltype(region_access::permits) permits_;
  std::list<region_claim*>* list_;
  std::list<region_claim*>::iterator place_;
  std::vector<std::shared_ptr<void>> delayed_;
};

namespace {

/// A transfer ends at once. A key that a peer's NIC holds has to be recalled, so `token` lasts.
void end_revoked_claims(const shard_context& shard, const std::shared_ptr<void>& token) {
  auto peers = std::vector<std::shared_ptr<endpoint_state>>{};
  for (auto* each : *shard.claims) {
    if (each->withdrawn()) {
      each->delay(token);
      peers.push_back(each->peer().shared_from_this());
    }
  }
  for (const auto& peer : peers) {
    peer->take_back();
  }
}

bool visit_shard(const std::shared_ptr<node_context>& node, std::size_t index,
                 const std::function<void()>& afterwards) {
  const auto go_on = [node, index, afterwards] {
    if (!visit_shard(node, index + 1, afterwards)) {
      afterwards();
    }
  };
  return index < node->shards.size() && node->shards[index].loop->post([node, index, go_on] {
    // In a task of its own, since the last claim ends in the middle of a link's work.
    const auto when_all_have_ended = [loop = node->shards[index].loop, go_on](void* /*none*/) {
      const auto whole = critical_section{};
      if (!loop->post(go_on)) {
        go_on();
      }
    };
    end_revoked_claims(node->shards[index], {nullptr, when_all_have_ended});
  });
}

/// Whether the endpoint that holds a grant may yet merge into `peer`, which is then woken when that
/// is decided. The peer can have its link and the descriptor before this side's dial is answered.
bool awaits_holder(endpoint_state& peer, std::uint64_t holder) {
  if (peer.info().channel.empty() || peer.target()) {
    return false;
  }
  return std::ranges::any_of(peer.node().endpoints.all(), [&](const auto& each) {
    return each->goes_by(holder) && each->await_pairing(peer);
  });
}

result<permitted_range> resolve(endpoint_state& peer, const remote_range& named, rights needed) {
  auto other_holder = std::optional<std::uint64_t>{};
  const auto is_holder = [&peer, &other_holder](std::uint64_t holder) {
    other_holder = peer.goes_by(holder) ? std::nullopt : std::optional{holder};
    return !other_holder;
  };
  auto found = peer.home().regions().resolve(named, needed, is_holder);
  if (!other_holder) {
    return found;
  }
  if (awaits_holder(peer, *other_holder)) {
    return fail(errc::would_block);
  }
  return peer.home().regions().resolve(named, needed, is_holder); // It may just have merged.
}

} // namespace

result<region_access> region_access::check(endpoint_state& peer, const_bytes ranges,
                                           rights needed) {
  auto access = region_access{};
  for (; !ranges.empty(); ranges = ranges.subspan(sizeof(remote_range))) {
    auto found = resolve(peer, load<remote_range>(ranges.data()), needed);
    if (!found) {
      return failure{found.error()};
    }
    access.bytes.add(found->bytes);
    if (access.permits.empty() || access.permits.back() != found->basis) {
      access.permits.push_back(std::move(found->basis));
    }
  }
  return access;
}

std::shared_ptr<claim> region_access::hold(endpoint_state& peer) const {
  return std::make_shared<region_claim>(peer, *this);
}

result<> revoke(domain_state& owner, std::uint64_t generation, const completion& done) {
  const auto whole = critical_section{}; // It gives memory back, and destructors call it.
  owner.regions().remove(generation);
  const auto& node = owner.shared_node();
  const auto* here = node->current_shard();
  const auto* home = here != nullptr ? here : &node->shards.front();
  const auto tell = [node, home, done] {
    if (done) {
      call_host(*home->counters, [&] { done({}); });
    }
  };
  const auto go_home = [home, tell] {
    if (!home->loop->post(tell)) {
      tell();
    }
  };
  return visit_shard(node, 0, go_home) ? result<>{} : fail(errc::closed, "the runtime is gone");
}

} // namespace weft::detail
