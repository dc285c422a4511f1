#include "sim/session_log.hpp"

#include <algorithm>
#include <utility>

#include "inspection.hpp"
#include "sim/failing_heap.hpp"

namespace weft::sim {
namespace {

using namespace std::chrono_literals;

// An accepted endpoint's session begins before its host hears of it, by at most the back-offs of
// its actor and of two supervisors.
constexpr auto longest_unseen_life = 3s;

// Those back-offs again, and what a session is spared while a crowd of others gets links.
constexpr auto longest_grace = longest_unseen_life + 5s;

// A receive fails in a later turn than its session ends, and a killed actor exits in a later one.
constexpr auto longest_report_delay = 20ms;

} // namespace

session_log::session_log(world& home, model& oracle, duration session_timeout) noexcept
    : world_{&home},
      model_{&oracle},
      session_timeout_{session_timeout},
      allocations_accounted_for_{failing_heap::failures()} {}

void session_log::opened(life_id life, const endpoint& handle, bool accepted) {
  const auto began = world_->now() - (accepted ? longest_unseen_life : 0s);
  endpoints_.push_back({life, handle, queue_of(handle), began, {began}});
}

/// A connect that has merged goes on as the endpoint that the peer opened.
session_log::endpoint_record& session_log::find(const endpoint& handle) {
  return *std::ranges::find(endpoints_, queue_of(handle), &endpoint_record::queue);
}

bool session_log::has_had(const endpoint& handle, std::uint64_t session) const {
  return std::ranges::any_of(endpoints_, [&](const endpoint_record& each) {
    return each.handle == handle && each.sessions.contains(session);
  });
}

bool session_log::was_still_in_another(const endpoint& handle, std::uint64_t session) const {
  const auto began = first_linked_at_.find(session);
  return began != first_linked_at_.end() && std::ranges::any_of(ends_, [&](const ending& end) {
           return end.handle == handle && end.session != session && has_had(handle, end.session) &&
                  end.at >= began->second;
         });
}

duration session_log::time_to_act(time_point from, time_point to) const {
  return model_->time_to_act(from.time_since_epoch(), to.time_since_epoch());
}

bool session_log::spend_failed_allocation() {
  const bool left = allocations_accounted_for_ < failing_heap::failures();
  allocations_accounted_for_ += left ? 1 : 0;
  return left;
}

bool session_log::is_closed_by_host(const endpoint_record& own) {
  return lives_[own.life].leaving || std::ranges::count(closed_by_host_, own.handle) != 0;
}

bool session_log::is_closed_by_peer(const endpoint_record& own) const {
  const auto info = own.handle.info();
  return std::ranges::any_of(closed_by_host_, [&](const endpoint& other) {
    return other != own.handle && other.info().session_id == info.session_id;
  });
}

bool session_log::is_known_at_one_end(const endpoint_record& own) const {
  return own.session != 0 && std::ranges::count_if(endpoints_, [&](const endpoint_record& each) {
                               return each.sessions.contains(own.session);
                             }) == 1;
}

bool session_log::is_with_a_replay(const endpoint_record& own) const {
  return is_known_at_one_end(own) && world_->happened().contains("replayed handshake");
}

bool session_log::was_lost_unseen(const endpoint_record& own) {
  const auto& kills = lives_[own.handle.info().peer_incarnation].supervisor_kills;
  return is_known_at_one_end(own) && !kills.empty() &&
         time_to_act(kills.back(), own.began) <= longest_report_delay;
}

bool session_log::spend_supervisor_kill(endpoint_record& own) {
  const auto& kills = lives_[own.life].supervisor_kills;
  while (own.kills_spent < kills.size()) {
    if (time_to_act(kills[own.kills_spent++], own.began) <= longest_report_delay) {
      return true;
    }
  }
  return false;
}

bool session_log::explains(endpoint_record& own, const error& cause, const std::set<errc>& gaps) {
  const auto info = own.handle.info();
  const auto& peer = lives_[info.peer_incarnation];
  // Not only the last loss: a link on which the peer was never heard buys no time.
  const auto ends_the_time_out = [&](time_point lost) {
    const auto due = lost + session_timeout_;
    return due <= world_->now() && time_to_act(due, world_->now()) <= longest_grace;
  };
  switch (cause.code()) {
    case errc::closed: return is_closed_by_host(own);
    case errc::peer_shutdown: return peer.leaving;
    case errc::peer_restarted: return peer.gone;
    case errc::session_reset:
      return ended_sessions_.contains(info.session_id) || is_with_a_replay(own) ||
             was_lost_unseen(own);
    case errc::cancelled: return gaps.contains(errc::cancelled);
    case errc::peer_closed:
      if (!is_closed_by_peer(own) && own.session == 0) {
        // The dialler may have given the session up, and its host may not have heard yet.
        abandoned_.push_back({own.handle, info.session_id, cause.code(), world_->now()});
        return true;
      }
      return is_closed_by_peer(own);
    case errc::timed_out:
      return gaps.contains(errc::timed_out) || is_closed_by_host(own) ||
             (!own.linked && std::ranges::any_of(own.unlinked_at, ends_the_time_out));
    case errc::actor_failed:
      return cause.cause() == errc::limit_reached ? spend_failed_allocation()
                                                  : spend_supervisor_kill(own);
    default: return false;
  }
}

void session_log::event(const endpoint_event& what, const std::set<errc>& gaps) {
  auto& own = find(what.endpoint);
  const auto now = world_->now();
  if (what.kind == event_kind::connected) {
    own.sessions.insert(own.session = what.endpoint.info().session_id);
    first_linked_at_.emplace(own.session, now);
    own.linked = true;
  } else if (what.kind == event_kind::resumed || what.kind == event_kind::degraded) {
    own.linked = what.kind == event_kind::resumed;
    if (!own.linked) {
      own.unlinked_at.push_back(now - longest_report_delay);
    }
  } else if (what.kind == event_kind::reset || what.kind == event_kind::closed) {
    model_->require(explains(own, what.cause, gaps),
                    "a session ended for no reason: " + what.cause.message());
    ends_.push_back({what.endpoint, what.endpoint.info().session_id, what.cause.code(), now});
    ended_sessions_.insert(what.endpoint.info().session_id);
    own.linked = false;
    own.closed = what.kind == event_kind::closed;
    own.was_reset = own.was_reset || !own.closed;
    own.session = own.closed ? own.session : 0;
    own.began = now;
    own.unlinked_at = {now};
  }
}

void session_log::refused(life_id life, const endpoint& handle, const error& why) {
  const auto is_right = [&] {
    if (why.code() == errc::would_block) {
      return true;
    }
    if (why.cause() == errc::limit_reached) {
      return spend_failed_allocation();
    }
    if (!handle) {
      return why.code() == errc::closed && is_leaving(life);
    }
    const auto& own = find(handle);
    switch (why.code()) {
      case errc::closed: return own.closed || is_closed_by_host(own);
      case errc::peer_closed: return is_closed_by_peer(own);
      case errc::peer_shutdown: return lives_[handle.info().peer_incarnation].leaving;
      case errc::session_reset:
        return std::ranges::any_of(
            endpoints_, [&](const auto& each) { return each.handle == handle && each.was_reset; });
      default: return false;
    }
  };
  model_->require(is_right(), "an operation was refused for no reason: " + why.message());
}

void session_log::blamed_on_the_end(const endpoint& handle, errc cause, std::string what) {
  blames_.push_back({handle, 0, cause, world_->now(), std::move(what)});
}

void session_log::finish() {
  for (const auto& left : abandoned_) {
    const auto is_the_diallers = [&](const ending& end) {
      return end.handle != left.handle && end.session == left.session && end.at <= left.at;
    };
    // A dialler whose place was made by a replay gives it up and starts over, unseen by its host.
    const auto had_it = [&](const auto& each) { return each.sessions.contains(left.session); };
    const bool is_a_replays = world_->happened().contains("replayed handshake") &&
                              std::ranges::none_of(endpoints_, had_it);
    model_->require(is_a_replays || std::ranges::any_of(ends_, is_the_diallers),
                    "a session ended for no reason: the peer had not closed it");
  }
  for (const auto& blame : blames_) {
    const auto is_that_end = [&](const ending& end) {
      return end.handle == blame.handle && end.cause == blame.cause && end.at <= blame.at &&
             time_to_act(end.at, blame.at) <= longest_report_delay;
    };
    model_->require(std::ranges::any_of(ends_, is_that_end),
                    blame.what + " failed for no reason: " + std::string{to_string(blame.cause)});
  }
}

} // namespace weft::sim
