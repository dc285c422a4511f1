#include "transport/address_race.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "base/failure.hpp"

namespace weft::detail {
namespace {

constexpr auto connection_attempt_delay = std::chrono::milliseconds{250};

bool is_ipv6_address(const address& numeric) {
  return numeric.host.find(':') != std::string::npos;
}

} // namespace

std::vector<address> interleave_families(const std::vector<address>& best_first) {
  auto families = std::array<std::vector<address>, 2>{};
  for (const auto& each : best_first) {
    families.at(is_ipv6_address(each) == is_ipv6_address(best_first.front()) ? 0 : 1)
        .push_back(each);
  }
  auto ordered = std::vector<address>{};
  for (std::size_t rank = 0; ordered.size() < best_first.size(); ++rank) {
    for (const auto& family : families) {
      if (rank < family.size()) {
        ordered.push_back(family[rank]);
      }
    }
  }
  return ordered;
}

result<std::optional<address_race::winner>> address_race::advance(time_point now) {
  for (auto next = runners_.begin(); next != runners_.end();) {
    const auto connected = next->dialling.connection->is_connected();
    if (!connected) {
      note_failure(next->dialling.where, connected.error());
      next_dial_at_ = now;
      next = runners_.erase(next);
    } else if (*connected) {
      next->watch = {};
      auto won = std::move(next->dialling);
      runners_.erase(next);
      return won;
    } else {
      ++next;
    }
  }
  while (now >= next_dial_at()) {
    const auto& where = candidates_[dialled_++];
    if (auto connection = net_->dial(where)) {
      auto watch = io_watch{*events_, (*connection)->handle(), *watcher_, interest::read_and_write};
      runners_.push_back({{where, std::move(*connection)}, std::move(watch)});
      next_dial_at_ = now + connection_attempt_delay;
    } else {
      note_failure(where, connection.error());
    }
  }
  return runners_.empty() ? result<std::optional<winner>>{failure{last_error_}} : std::nullopt;
}

void address_race::note_failure(const address& where, const error& why) {
  last_error_ = why;
  if (why.cause() == errc::refused) {
    refused_.push_back(where);
  }
}

bool address_race::was_refused(const address& where) const {
  return std::ranges::count(refused_, where) != 0;
}

bool address_race::is_in_the_running(const address& where) const {
  return std::ranges::count(std::span{candidates_}.subspan(dialled_), where) != 0 ||
         std::ranges::any_of(runners_,
                             [&](const runner& each) { return each.dialling.where == where; });
}

} // namespace weft::detail
