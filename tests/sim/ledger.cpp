#include "sim/ledger.hpp"

#include <algorithm>
#include <cstring>

#include "inspection.hpp"

namespace weft::sim {
namespace {

constexpr auto seal_marker = std::byte{0xc3};

// With two ranges and remote data in front of it. Only a large put needs memory of its target.
constexpr std::size_t smallest_large_put = large_message_bytes - 88;

bool is_sealed(std::span<const std::byte> bytes) {
  return bytes.empty() || (bytes.front() == seal_marker &&
                           std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

// Not ranges::fill, which GCC 12 leaves as a loop over bytes.
void put_seal(std::span<std::byte> bytes) {
  if (!bytes.empty()) {
    std::memset(bytes.data(), static_cast<int>(seal_marker), bytes.size());
  }
}

test::label label_for(std::size_t index) {
  return {1, static_cast<std::uint32_t>(index)};
}

} // namespace

void ledger::check(bool promise, std::size_t index, const char* broken) {
  if (!promise) {
    model_->require(false, "operation " + std::to_string(index) + " " + broken);
  }
}

ledger::node_memory& ledger::add_node(std::span<std::byte> bytes, std::shared_ptr<void> owner) {
  return nodes_.emplace_back(node_memory{bytes, std::move(owner)});
}

ledger::node_memory* ledger::find_node(std::uint64_t incarnation) {
  const auto found = std::ranges::find(nodes_, incarnation,
                                       [](const auto& each) { return each.named.incarnation; });
  return found == nodes_.end() ? nullptr : &*found;
}

block* ledger::add_block(node_memory& owner, std::size_t size) {
  if (owner.bytes.size() - owner.used < size) {
    return nullptr;
  }
  owner.used += size;
  return &blocks_.emplace_back(block{std::span{owner.bytes}.first(owner.used).last(size)});
}

void ledger::seal(block& ended) {
  put_seal(ended.bytes);
  ended.sealed = true;
}

std::size_t ledger::add(operation_record record) {
  const auto index = records_.size();
  test::fill(record.type == operation_type::get ? record.remote->bytes : record.local,
             label_for(index));
  records_.push_back(std::move(record));
  return index;
}

void ledger::took_effect(std::span<const std::byte> bytes) {
  const auto index = test::label_of(bytes).index;
  if (index >= records_.size()) {
    return check(false, index, "took effect but was never sent");
  }
  auto& record = records_[index];
  check(bytes.size() == record.local.size() && test::matches(bytes, label_for(index)), index,
        "was damaged");
  check(++record.effects == 1, index, "took effect twice");
  record.effect_at = record.claimed ? record.effect_at : ++clock_;
  if (!record.behind || record.type != operation_type::call) {
    return;
  }
  const auto& put = records_[*record.behind];
  check(!put.forged, index, "took effect behind a put that was refused");
  check(put.remote->sealed || test::matches(put.remote->bytes, label_for(*record.behind)), index,
        "took effect before its put had landed");
  seal(*put.remote);
}

void ledger::put_reported(std::size_t index) {
  auto& put = records_.at(index);
  check(++put.effects == 1, index, "was reported twice");
  check(put.remote->sealed || test::matches(put.remote->bytes, label_for(index)), index,
        "was reported before it had landed");
}

void ledger::notified(std::size_t index) {
  auto& run = records_.at(index);
  check(++run.notifications == 1, index, "was notified twice");
  check(run.remote->sealed || test::matches(run.remote->bytes, label_for(index)), index,
        "was notified before it had landed");
  check(
      run.type == operation_type::put || run.outcome || test::matches(run.local, label_for(index)),
      index, "was notified before it had been read");
  seal(*run.remote);
}

void ledger::notification_rejected(const error& why) {
  model_->require(false, "a notification was rejected: " + why.message());
}

void ledger::fetched(std::size_t index, std::uint64_t value) {
  records_.at(index).fetched = value;
  check(find_node(records_.at(index).target)->fetched.insert(value).second, index,
        "fetched a value that another had");
}

bool ledger::has_too_many_receives(session_log::life_id life) const {
  const auto posted = std::ranges::count_if(records_, [&](const operation_record& each) {
    return each.type == operation_type::receive && each.life == life && each.accepted &&
           !each.outcome;
  });
  return static_cast<std::size_t>(posted) >= max_receives_;
}

void ledger::started(std::size_t index, const error& why) {
  auto& record = records_.at(index);
  record.accepted = !why;
  record.posted_on = record.peer ? queue_of(record.peer) : nullptr;
  record.started_at = ++clock_;
  record.began = world_->now();
  if (record.claim_of) {
    records_.at(*record.claim_of).wanted_at = clock_;
  }
  if (why.code() == errc::limit_reached && record.type == operation_type::receive &&
      has_too_many_receives(record.life)) {
    return world_->count("refused for too many receives");
  }
  if (why) {
    return sessions_->refused(record.life, record.peer, why);
  }
  for (std::size_t earlier = 0; earlier < index; ++earlier) {
    auto& other = records_[earlier];
    if (!other.accepted || other.outcome || other.life != record.life) {
      continue;
    }
    if (other.type == operation_type::put && !other.is_transfer) {
      (other.peer == record.peer ? record.puts_ahead : record.puts_beside).push_back(earlier);
    }
    if (record.type == operation_type::put && !record.is_transfer && other.peer != record.peer) {
      other.puts_beside.push_back(index);
    }
  }
}

void ledger::received(std::size_t sent, const receipt& got, std::size_t receive, bool by_tag) {
  if (sent >= records_.size()) {
    return;
  }
  auto& message = records_[sent];
  const auto& taker = records_.at(receive);
  message.session_at_receipt = sessions_->session_of(got.source);
  message.from_earlier_session = got.from_earlier_session;
  check(message.claimed == taker.claim_of.has_value(), sent, "was claimed, and still matched");
  if (!message.claimed) {
    message.asked_at = message.wanted_at = taker.started_at;
    message.asked_by_tag = by_tag;
    message.asked_before_a_merge = taker.peer && taker.posted_on != queue_of(taker.peer);
    message.taken_by = taker.life;
  }
}

void ledger::claimed(std::size_t sent, const receipt& seen, session_log::life_id by) {
  auto& message = records_.at(sent);
  check(!message.claimed && message.effects == 0, sent, "was claimed after it had been taken");
  check(seen.size == message.local.size(), sent, "was claimed with a wrong size");
  message.claimed = true;
  message.asked_at = message.effect_at = ++clock_;
  message.taken_by = by;
}

void ledger::discarded(std::size_t sent) {
  auto& message = records_.at(sent);
  message.discarded = true;
  message.wanted_at = message.wanted_at != 0 ? message.wanted_at : ++clock_;
}

void ledger::rejected(const error& why) {
  ++rejections_;
  const auto unconfirmed = std::ranges::count_if(records_, [](const operation_record& each) {
    return each.ends_unconfirmed && each.accepted && each.effects == 0;
  });
  model_->require(
      rejections_ <= static_cast<std::size_t>(unconfirmed) &&
          (why.code() == errc::put_failed || (why.code() == errc::system_error && !lossless())),
      "an operation was rejected for no reason: " + why.message());
}

void ledger::flushed(const void* queue, std::size_t before) {
  for (std::size_t index = 0; index < before; ++index) {
    check(records_[index].queue != queue || records_[index].outcome, index,
          "was still pending when a later flush completed");
  }
}

bool ledger::share_a_session(const operation_record& one, const operation_record& other) const {
  const auto is_confirmed = [](const operation_record& each) {
    return each.succeeded() && !each.ends_unconfirmed;
  };
  return lossless() || (is_confirmed(one) && is_confirmed(other) && one.session == other.session);
}

/// Messages are confirmed in order, but for those that are deferred.
void ledger::note_confirmed_message(std::size_t index) {
  auto& record = records_[index];
  const auto* far = find_node(record.reached);
  const bool leaves = far != nullptr && far->policy == large_unexpected::leave_at_sender;
  // A runtime that stops discards what is left.
  record.needs_a_taker = leaves && record.local.size() >= large_message_bytes &&
                         !sessions_->is_leaving(record.reached);
  for (std::size_t earlier = 0; earlier < index; ++earlier) {
    auto& other = records_[earlier];
    if (other.type == operation_type::tagged && other.queue == record.queue && !other.outcome &&
        other.local.size() >= large_message_bytes && !std::exchange(other.deferred, true)) {
      world_->count(leaves ? "deferred by choice" : "deferred for lack of budget");
    }
  }
}

void ledger::check_matching(std::size_t index) {
  const auto& record = records_[index];
  const auto code = record.outcome.value_or(error{}).code();
  check(!record.needs_a_taker || (record.wanted_at != 0 && record.wanted_at < record.ended_at),
        index, "had to stay at its sender, yet succeeded before anything took it");
  check(!record.claimed || (code != errc::not_sent && code != errc::put_failed), index,
        "was claimed, though its completion ruled that out");
  if (record.claim_of && code == errc::cancelled && !record.cancelled) {
    const auto& message = records_.at(*record.claim_of);
    world_->count("claim lost");
    check(!message.succeeded() || (message.ends_unconfirmed && !lossless()), index,
          "lost a claimed message that its sender had not given up");
  }
}

std::size_t ledger::count_unread(bool unconfirmed) const {
  return static_cast<std::size_t>(std::ranges::count_if(records_, [&](const auto& record) {
    return record.type == operation_type::tagged && record.ends_unconfirmed == unconfirmed &&
           record.succeeded() && record.effects == 0 && !record.discarded;
  }));
}

errc ledger::due_refusal(const operation_record& record) const {
  if (record.target != 0 && (record.forged || record.target != record.reached)) {
    return errc::invalid_key;
  }
  return record.holder && !sessions_->has_had(*record.holder, record.session) ? errc::access_denied
                                                                              : errc::none;
}

bool ledger::is_right_failure(std::size_t index, const error& outcome) {
  const auto& record = records_[index];
  const auto is_own_doing = [&](errc why) {
    return (why == errc::cancelled && record.cancelled) ||
           (why == errc::timed_out && record.deadline && record.deadline <= world_->now());
  };
  const auto blame_the_end = [&](errc cause) {
    sessions_->blamed_on_the_end(record.peer, cause, "operation " + std::to_string(index));
    return true;
  };
  const auto code = outcome.code();
  if (record.type == operation_type::receive) {
    if (code == errc::closed && !record.peer) {
      return sessions_->is_leaving(record.life);
    }
    if (code == errc::cancelled && record.claim_of) {
      return true; // check_matching() needs to know how the send ends.
    }
    return code == errc::closed || code == errc::session_reset
               ? blame_the_end(outcome.cause() != errc::none ? outcome.cause() : code)
               : is_own_doing(code);
  }
  switch (code) {
    case errc::not_sent:
    case errc::outcome_unknown:
      return is_own_doing(outcome.cause()) || blame_the_end(outcome.cause());
    case errc::invalid_key:
      return due_refusal(record) == code || (record.remote != nullptr && record.remote->revoking) ||
             record.grant_expires_at <= world_->now() ||
             (record.type == operation_type::get &&
              sessions_->is_leaving(record.target)); // It had the region mapped.
    case errc::access_denied:
      return due_refusal(record) == code ||
             (record.holder && sessions_->was_still_in_another(*record.holder, record.session));
    case errc::remote_error: return record.turned_down;
    case errc::put_failed: return true; // check_failed_puts() needs the whole history.
    case errc::system_error:
      // The peer's `delivery_failed` has spent the allocation, unless it was the reply that failed.
      return record.type == operation_type::tagged || record.is_transfer ||
             (record.type == operation_type::put && record.local.size() >= smallest_large_put) ||
             (record.type == operation_type::call &&
              (record.effects == 0 || sessions_->spend_failed_allocation()));
    default: return false;
  }
}

/// An operation fails with `put_failed` if, and only if, it depends on puts and was accepted while
/// one that was to fail was under way.
void ledger::check_failed_puts(std::size_t index) {
  const auto& record = records_[index];
  const auto code = record.outcome.value_or(error{errc::not_sent}).code();
  const bool depends =
      record.fenced || (record.type != operation_type::put && record.type != operation_type::get);
  if (record.type == operation_type::receive || (code != errc::none && code != errc::put_failed)) {
    return;
  }
  const auto failure_of = [&](std::size_t put) {
    return records_[put].peer == record.peer ? records_[put].outcome.value_or(error{}).code()
                                             : errc::none;
  };
  const auto has_failed = [&](std::size_t put) { return failure_of(put) != errc::none; };
  // One that was given up on its way may have landed.
  const auto never_landed = [&](std::size_t put) {
    // While the peer leaves, an awaited operation waits for the next session, as a retry would.
    const bool in_next_session = record.origin.awaited && records_[put].session != record.session;
    return has_failed(put) && failure_of(put) != errc::outcome_unknown && !in_next_session;
  };
  if (code == errc::put_failed) {
    check(depends && (std::ranges::any_of(record.puts_ahead, has_failed) ||
                      std::ranges::any_of(record.puts_beside, has_failed)),
          index, "failed with a put that had not failed before it");
  } else if (!record.ends_unconfirmed || record.effects != 0) {
    check(!depends || std::ranges::none_of(record.puts_ahead, never_landed), index,
          "succeeded behind a put that failed");
  }
}

void ledger::completed(std::size_t index, const error& outcome) {
  auto& record = records_.at(index);
  check(record.accepted, index, "completed inside the call that started it");
  check(!record.outcome, index, "completed twice");
  record.session = record.peer.info().session_id;
  record.reached = record.peer.info().peer_incarnation;
  if (outcome && !is_right_failure(index, outcome)) {
    check(false, index, ("failed for no reason: " + outcome.message()).c_str());
  }
  model_->mix(index * 64 + static_cast<std::size_t>(outcome.code()));
  record.outcome = outcome;
  record.ended_at = ++clock_;
  if (outcome && record.claim_of) {
    discarded(*record.claim_of);
  }
  if (!outcome && record.type == operation_type::tagged && !record.ends_unconfirmed) {
    note_confirmed_message(index);
  }
  if (!outcome && record.type == operation_type::get) {
    check(test::matches(record.local, label_for(index)), index, "read the wrong bytes");
  } else if (!outcome && record.type == operation_type::put && !record.ends_unconfirmed) {
    check(record.remote->sealed || test::matches(record.remote->bytes, label_for(index)), index,
          "succeeded without having landed");
  } else if (record.type == operation_type::atomic && outcome.code() == errc::outcome_unknown) {
    ++find_node(record.target)->maybe_added;
  }
  check(outcome || record.began < record.grant_expires_at, index,
        "succeeded with a grant that had expired");
  check(outcome || !record.turned_down, index, "succeeded though its handler failed it");
  check(outcome || record.ends_unconfirmed || due_refusal(record) == errc::none, index,
        "succeeded with a wrong key, or another's grant");
  put_seal(record.local); // If weft still used them, that would show.
}

bool ledger::settled() const {
  const bool all_ended = std::ranges::all_of(records_, [](const operation_record& record) {
    return !record.accepted || record.type == operation_type::receive || record.outcome;
  });
  const auto unnotified =
      static_cast<std::size_t>(std::ranges::count_if(records_, [](const operation_record& record) {
        return record.notifies && record.succeeded() && record.notifications == 0;
      }));
  return all_ended && (!lossless() || (count_unread(false) == 0 && unnotified == 0 &&
                                       count_unread(true) == rejections_));
}

void ledger::finish() {
  for (std::size_t index = 0; index < records_.size(); ++index) {
    const auto& record = records_[index];
    const auto code = record.outcome.value_or(error{errc::not_sent}).code();
    check(record.accepted == record.outcome.has_value(), index, "never completed");
    check(!record.accepted || is_sealed(record.local), index, "touched its buffer after its end");
    check(record.effects == 0 || code == errc::none || code == errc::outcome_unknown ||
              code == errc::remote_error ||
              (code == errc::system_error && record.type == operation_type::call),
          index, "took effect, though its completion ruled that out");
    check(record.notifications == 0 || code == errc::none, index, "was notified, though it failed");
    check_failed_puts(index);
    check_matching(index);
    check(record.type != operation_type::put || !record.ends_unconfirmed || code != errc::none ||
              record.remote->sealed || test::matches(record.remote->bytes, label_for(index)),
          index, "freed its buffer and never landed");
    check(code != errc::none || record.ends_unconfirmed || !record.session_at_receipt ||
              record.from_earlier_session == (record.session_at_receipt != record.session),
          index, "was received as if it were of another session");
    check(record.effects == 1 || code != errc::none || record.type != operation_type::call, index,
          "was answered without its handler");
    std::uint64_t word = 0;
    std::ranges::copy(record.word.place, reinterpret_cast<std::byte*>(&word));
    check((word == record.word.after && (code == errc::none || code == errc::outcome_unknown)) ||
              (word == record.word.before && code != errc::none),
          index, "left the wrong word");
  }
  for (const auto& each : blocks_) {
    model_->require(!each.sealed || is_sealed(each.bytes), "a put landed too late");
  }
  for (const auto& node : nodes_) {
    std::uint64_t total = 0;
    std::memcpy(&total, node.bytes.data(), sizeof total);
    model_->require(total >= node.fetched.size() && total <= node.fetched.size() + node.maybe_added,
                    "an atomic was lost or applied twice");
  }
}

} // namespace weft::sim
