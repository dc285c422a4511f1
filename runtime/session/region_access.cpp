#include "runtime/session/region_access.hpp"

#include <algorithm>
#include <unordered_set>

#include "runtime/session/session_state.hpp"

namespace weft::detail {

/// In its shard's list for as long as the transfer lasts. Shard thread only.
class region_reference final : public in_flight_reference {
public:
  region_reference(endpoint_state& peer, const region_access& access)
      : peer_{&peer}, list_{peer.shard().references.get()} {
    for (const auto* each : access.entries) {
      entries_.push_back(*each);
    }
    place_ = list_->insert(list_->end(), this);
  }
  ~region_reference() override { list_->erase(place_); }

  [[nodiscard]] bool is_recalled() const noexcept override {
    return std::ranges::any_of(entries_, [](const auto& each) { return each->revoked.load(); });
  }

  [[nodiscard]] endpoint_state& peer() const noexcept { return *peer_; }

  /// Holds `token` until this reference has ended.
  void delay(std::shared_ptr<void> token) { delayed_.push_back(std::move(token)); }

private:
  endpoint_state* peer_;
  boost::container::small_vector<std::shared_ptr<const region_entry>, 1> entries_;
  std::list<region_reference*>* list_;
  std::list<region_reference*>::iterator place_;
  std::vector<std::shared_ptr<void>> delayed_;
};

namespace {

/// A transfer ends at once. A key that a peer's NIC holds has to be recalled, so `token` lasts.
void end_revoked_references(const shard_context& shard, const std::shared_ptr<void>& token) {
  auto peers = std::vector<std::shared_ptr<endpoint_state>>{};
  auto listed = std::unordered_set<const endpoint_state*>{};
  for (auto* each : *shard.references) {
    if (each->is_recalled()) {
      each->delay(token);
      // Once for each peer, which then looks through all of its keys.
      if (listed.insert(&each->peer()).second) {
        peers.push_back(each->peer().shared_from_this());
      }
    }
  }
  for (const auto& peer : peers) {
    peer->owned().take_back();
  }
}

// Each range of a transfer may cross from one range of a grant to the next. A peer that names the
// same ranges again and again gets no more memory for that.
constexpr std::size_t max_access_spans = 2 * max_transfer_ranges;

struct revocation {
  std::shared_ptr<domain_state> domain;
  std::vector<std::uint64_t> generations;
  std::function<void()> afterwards;
};

bool visit_shard(const std::shared_ptr<const revocation>& work, std::size_t index) {
  const auto& shards = work->domain->node().shards;
  const auto go_on = [work, index] {
    if (!visit_shard(work, index + 1)) {
      work->afterwards();
    }
  };
  return index < shards.size() && shards[index].loop->post([work, &shard = shards[index], go_on] {
    for (const auto generation : work->generations) {
      work->domain->regions_on(shard.index).forget(generation);
      work->domain->expiries_on(shard.index).erase(generation);
    }
    // In a task of its own, since the last reference ends in the middle of a link's work.
    const auto when_all_have_ended = [loop = shard.loop, go_on](void* /*none*/) {
      const auto whole = critical_section{};
      if (!loop->post(go_on)) {
        go_on();
      }
    };
    end_revoked_references(shard, {nullptr, when_all_have_ended});
  });
}

/// Whether the endpoint that holds a grant may yet merge into `peer`, which is then woken when that
/// is decided. The peer can have its link and the descriptor before this side's dial is answered.
[[gnu::noinline]] bool awaits_holder(endpoint_state& peer, std::uint64_t holder) {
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
  auto& table = peer.domain().regions();
  auto& cache = peer.domain().regions_on(peer.shard().index);
  auto found = cache.resolve(table, named, needed, is_holder);
  if (found && (*found->basis)->expires_at <= peer.loop().now()) {
    return fail(errc::invalid_key); // Its timer runs after the turn's input.
  }
  if (!other_holder) {
    return found;
  }
  if (awaits_holder(peer, *other_holder)) {
    return fail(errc::would_block);
  }
  return cache.resolve(table, named, needed, is_holder); // It may just have merged.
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
    found->bytes.for_each([&access](mutable_bytes span) { access.bytes.add(span); });
    if (access.bytes.span_count() > max_access_spans) [[unlikely]] {
      return fail(errc::message_too_large);
    }
    if (access.entries.empty() || access.entries.back() != found->basis) {
      access.entries.push_back(found->basis);
    }
  }
  if (auto& entries = access.entries; entries.size() > 2) [[unlikely]] {
    std::ranges::sort(entries);
    entries.erase(std::unique(entries.begin(), entries.end()), entries.end());
  }
  return access;
}

std::shared_ptr<in_flight_reference> region_access::hold(endpoint_state& peer) const {
  return std::make_shared<region_reference>(peer, *this);
}

result<> revoke(const std::shared_ptr<domain_state>& domain, std::uint64_t generation,
                const completion& done) {
  const auto whole = critical_section{}; // It gives memory back, and destructors call it.
  const auto* caller = &domain->node().callers_shard();
  const auto tell = [domain, caller, done] {
    if (done) {
      call_host(*caller->counters, [&] { done({}); });
    }
  };
  const auto go_back = [caller, tell] {
    if (!caller->loop->post(tell)) {
      tell();
    }
  };
  const auto work = std::make_shared<revocation>(
      revocation{domain, domain->regions().remove(generation), go_back});
  return visit_shard(work, 0) ? result<>{} : fail(errc::closed, "the runtime is gone");
}

void revoke_at(time_point expiry, const std::shared_ptr<domain_state>& domain,
               std::uint64_t generation, const shard_context& shard) {
  if (expiry == never) {
    return;
  }
  shard.loop->post([expiry, domain, generation, &shard] {
    const auto expire = [domain, generation, &shard] {
      domain->expiries_on(shard.index).erase(generation);
      std::ignore = revoke(domain, generation, {});
    };
    domain->expiries_on(shard.index)
        .try_emplace(generation, *shard.loop, expire)
        .first->second.set(expiry);
  });
}

} // namespace weft::detail
