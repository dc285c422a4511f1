// Which servers a pool has, and which of them can take a call.

#include <algorithm>
#include <set>
#include <utility>

#include "services/pool_state.hpp"

namespace weft::detail {
namespace {

constexpr auto pool_check_interval = std::chrono::milliseconds{100};
// The least time between two look-ups of a name, and two endpoints to one address.
constexpr auto pool_renewal_interval = std::chrono::seconds{1};
// A choice among more would cost more than it gains.
constexpr std::size_t max_candidates = 16;

} // namespace

member_status pool_member::status() const noexcept {
  switch (has_refused ? endpoint_status::connecting : peer.status()) {
    case endpoint_status::connected:
      return is_stalled      ? member_status::stalled
             : ejected_until ? member_status::ejected
                             : member_status::ready;
    case endpoint_status::draining: return member_status::draining;
    default: return member_status::connecting;
  }
}

pool_state::pool_state(domain home, pool_options options)
    : home_{std::move(home)},
      options_{std::move(options)},
      budget_{options_.retry_share, options_.max_saved_retries, pool_clock::now()} {}

result<> pool_state::set_servers(const std::vector<std::string>& servers) {
  for (const auto& name : servers) {
    if (const auto parsed = address::parse(name); !parsed || parsed->port == 0) {
      return tl::unexpected{parsed
                                ? error{errc::invalid_address,
                                        "cannot dial " + to_string(*parsed) + ": port 0 is no port"}
                                : parsed.error()};
    }
  }
  const auto lock = std::scoped_lock{mutex_};
  auto before = std::exchange(names_, {});
  for (const auto& name : servers) {
    names_.try_emplace(name, std::move(before[name]));
  }
  update_members();
  look_up_all(pool_clock::now());
  return {};
}

void pool_state::look_up_all(pool_clock::time_point now) {
  looked_up_at_ = now;
  has_lost_member_ = false;
  for (auto& [name, server] : names_) {
    const auto done = [weak = weak_from_this(), name = name](const auto& found) {
      if (const auto self = weak.lock()) {
        self->on_resolved(name, found);
      }
    };
    server.is_looking_up = server.is_looking_up || home_.resolve(name, done).has_value();
  }
}

void pool_state::on_resolved(const std::string& name, const result<std::vector<address>>& found) {
  const auto lock = std::scoped_lock{mutex_};
  const auto entry = names_.find(name);
  if (entry == names_.end()) {
    return;
  }
  auto& server = entry->second;
  const bool has_changed = found && !std::ranges::is_permutation(*found, server.found);
  server = {found.value_or(server.found), found ? error{} : found.error(), false, true};
  has_lost_member_ = has_lost_member_ || server.found.empty();
  if (has_changed) {
    update_members();
  }
}

void pool_state::update_members() {
  auto wanted = std::map<std::string, address>{};
  for (const auto& [name, server] : names_) {
    for (const auto& where : server.found) {
      wanted.emplace(to_string(where), where);
    }
  }
  std::erase_if(members_,
                [&](const auto& each) { return wanted.erase(to_string(each->where)) == 0; });
  for (const auto& [text, where] : wanted) {
    members_.push_back(dial(where));
  }
}

/// If the endpoint cannot be had, the member has an empty one, which is closed.
std::shared_ptr<pool_member> pool_state::dial(const address& where) {
  auto options = options_.connect;
  options.continue_after_reset = options.keep_dialling = true;
  options.on_event = [weak = weak_from_this(), hosts = options.on_event](const auto& event) {
    if (const auto self = weak.lock()) {
      self->on_event(event);
    }
    if (hosts) {
      hosts(event);
    }
  };
  return std::make_shared<pool_member>(pool_member{
      where, home_.connect(to_string(where), options).value_or(endpoint{}), pool_clock::now()});
}

void pool_state::on_event(const endpoint_event& event) {
  auto due = due_callbacks{};
  {
    const auto lock = std::scoped_lock{mutex_};
    const bool has_link = event.kind == event_kind::connected || event.kind == event_kind::resumed;
    has_lost_member_ = has_lost_member_ || !has_link;
    for (const auto& member : members_) {
      if (has_link && member->peer == event.endpoint) {
        member->has_refused = member->is_stalled = false;
        member->checks_without_link = 0;
      }
      if (event.kind == event_kind::connected && member->peer == event.endpoint) {
        member->ejected_until.reset(); // It may well be a new process.
        member->failures_in_a_row = 0;
      }
    }
    wake_waiters(due);
  }
  due.run();
}

result<> pool_state::schedule_check() {
  return home_.after(pool_check_interval, [weak = weak_from_this()](const result<>& timer) {
    if (const auto self = weak.lock(); self && timer) {
      std::ignore = self->schedule_check(); // If the runtime is gone, so are the calls.
      self->check();
    }
  });
}

void pool_state::check_member(std::shared_ptr<pool_member>& member, pool_clock::time_point now) {
  const auto info = member->peer.info();
  if (info.status == endpoint_status::closed && now - member->dialled_at >= pool_renewal_interval) {
    member = dial(member->where);
    return;
  }
  const bool has_link =
      info.status == endpoint_status::connected || info.status == endpoint_status::draining;
  member->checks_without_link = has_link ? 0 : member->checks_without_link + 1;
  member->is_stalled = info.peer_stalled;
  member->has_refused = false;
  if (member->ejected_until && now >= *member->ejected_until) {
    member->ejected_until.reset();
  }
  has_lost_member_ = has_lost_member_ || (!has_link && info.last_error);
}

void pool_state::check() {
  auto due = due_callbacks{};
  {
    const auto lock = std::scoped_lock{mutex_};
    const auto now = pool_clock::now();
    for (auto& member : members_) {
      check_member(member, now);
    }
    for (const auto& member : members_) {
      // A link that is only being replaced is back long before a second check.
      if (member->is_stalled || member->checks_without_link > 1) {
        move_calls_from(*member, now, due);
      }
    }
    if (now - looked_up_at_ >=
        std::min<duration>(options_.resolve_interval,
                           has_lost_member_ ? pool_renewal_interval : duration::max())) {
      look_up_all(now);
    }
    const auto is_new = [](const auto& member) {
      return member->peer.status() == endpoint_status::connecting &&
             !member->peer.info().last_error;
    };
    const auto is_known = [](const auto& name) { return name.second.has_been_looked_up; };
    if (is_starting_ && std::ranges::all_of(names_, is_known) &&
        std::ranges::none_of(members_, is_new)) {
      is_starting_ = false;
      due.add_all(waiters_, result<>{}); // Those that fail fast then do.
    }
    wake_waiters(due);
  }
  due.run();
}

void pool_state::move_calls_from(pool_member& member, pool_clock::time_point now,
                                 due_callbacks& due) {
  const auto is_ready = [](const auto& each) { return each->status() == member_status::ready; };
  if (member.movable.empty() || std::ranges::none_of(members_, is_ready)) {
    return;
  }
  for (auto& each : member.movable) {
    if (!each.is_moved && budget_.try_spend(now)) {
      each.is_moved = true;
      due.add([stop = each.stop] { stop.request_stop(); });
    }
  }
}

void pool_state::wake_waiters(due_callbacks& due) {
  if (!waiters_.empty() && choose(nullptr)) {
    due.add_all(waiters_, result<>{});
  }
}

std::shared_ptr<pool_member> pool_state::choose(const pool_member* avoided) {
  const std::shared_ptr<pool_member>* best = nullptr;
  auto best_rank = std::tuple{true, true, ~std::size_t{0}};
  std::size_t ready = 0;
  const auto first = next_member_;
  for (std::size_t step = 0; step < members_.size() && ready < max_candidates; ++step) {
    const auto index = (first + step) % members_.size();
    const auto& member = members_[index];
    const auto status = member->status();
    const auto rank = std::tuple{member.get() == avoided, status == member_status::ejected,
                                 member->calls_under_way};
    if ((status == member_status::ready || status == member_status::ejected) && rank < best_rank) {
      best = &member;
      best_rank = rank;
      next_member_ = index + 1;
    }
    ready += status == member_status::ready ? 1 : 0;
  }
  return best != nullptr ? *best : nullptr;
}

error pool_state::without_member(errc cause) const {
  auto why = std::string{names_.empty() ? "; the pool has none" : ""};
  for (const auto& [name, server] : names_) {
    why = why.empty() && server.last_error ? "; " + server.last_error.message() : why;
  }
  for (auto next = members_.begin(); why.empty() && next != members_.end(); ++next) {
    const auto& member = **next;
    const auto last = member.peer.info().last_error;
    why = "; " + to_string(member.where) + " is " + std::string{to_string(member.status())} +
          (last ? ": " + last.message() : "");
  }
  return {errc::not_sent,
          "no server of the pool was ready" +
              (cause != errc::unreachable ? ", and " + error{cause}.message() : "") + why,
          cause};
}

result<> pool_state::await_member(completion done, const operation_options& options) {
  if (options.fail_fast && !is_starting_) {
    return tl::unexpected{without_member(errc::unreachable)};
  }
  if (!waiters_.has_room()) {
    return tl::unexpected{error{errc::would_block}};
  }
  const auto explain = [self = shared_from_this(), done = std::move(done)](const result<>& woken) {
    if (woken) {
      return done(woken);
    }
    auto lock = std::unique_lock{self->mutex_};
    const auto why = self->without_member(woken.error().code());
    lock.unlock();
    done(tl::unexpected{why});
  };
  return waiter<void>::make(home_, explain, options).map([this](auto waiting) {
    waiters_.push({std::move(waiting)});
  });
}

std::vector<member_report> pool_state::report() {
  const auto lock = std::scoped_lock{mutex_};
  auto reports = std::vector<member_report>{};
  for (const auto& each : members_) {
    reports.push_back(
        {each->where, each->status(), each->calls_under_way, each->calls, each->peer});
  }
  return reports;
}

} // namespace weft::detail
