#include "sim/operation_order.hpp"

#include <algorithm>

namespace weft::sim {
namespace {

/// Whether a receive that failed may have had the message at that moment, and then gave it back.
bool may_have_been_held(const ledger& books, const operation_record& message, moment when) {
  return std::ranges::any_of(books.records(), [&](const operation_record& receive) {
    return receive.type == operation_type::receive && receive.life == message.taken_by &&
           receive.accepted && !receive.succeeded() && receive.started_at < when &&
           receive.ended_at > message.started_at;
  });
}

/// Whether the receive that got `message` may first have been paired with one that never came.
bool may_have_been_reposted(const ledger& books, const operation_record& message) {
  return !message.claimed &&
         std::ranges::any_of(books.records(), [&](const operation_record& other) {
           return other.type == operation_type::tagged && other.accepted &&
                  other.has_tag == message.has_tag &&
                  (!other.succeeded() || other.ends_unconfirmed) && other.effects == 0 &&
                  other.started_at < message.effect_at;
         });
}

/// Whether the later message went to an older receive or claim, which accepted the earlier too.
bool is_matched_out_of_order(const ledger& books, const operation_record& earlier,
                             const operation_record& later) {
  if (earlier.has_tag != later.has_tag || later.asked_at == 0 || later.asked_by_tag ||
      later.asked_before_a_merge || earlier.asked_at <= later.asked_at) {
    return false;
  }
  return !may_have_been_held(books, earlier, later.effect_at) &&
         (later.effect_at < earlier.asked_at || !may_have_been_reposted(books, later));
}

bool has_overtaken(const ledger& books, const operation_record& earlier,
                   const operation_record& later) {
  if (earlier.type == operation_type::tagged && later.type == operation_type::tagged) {
    return is_matched_out_of_order(books, earlier, later);
  }
  if (earlier.type == operation_type::atomic && later.type == operation_type::atomic) {
    return earlier.succeeded() && later.succeeded() && later.fetched < earlier.fetched;
  }
  return earlier.type == operation_type::call && later.type == operation_type::call &&
         later.effect_at != 0 && later.effect_at < earlier.effect_at;
}

} // namespace

void check_operation_order(ledger& books) {
  const auto& records = books.records();
  auto by_queue = std::map<const void*, std::vector<const operation_record*>>{};
  for (std::size_t index = 0; index < records.size(); ++index) {
    const auto& later = records[index];
    if (!later.accepted || later.type == operation_type::receive) {
      continue;
    }
    auto& before = by_queue[later.queue];
    for (const auto* earlier : before) {
      if (books.share_a_session(*earlier, later) && has_overtaken(books, *earlier, later)) {
        books.check(false, index, order_fault(earlier->origin, later.origin));
      }
    }
    before.push_back(&later);
  }
}

} // namespace weft::sim
