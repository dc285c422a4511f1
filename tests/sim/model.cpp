#include "sim/model.hpp"

#include <algorithm>

#include <boost/container_hash/hash.hpp>

namespace weft::sim {
namespace {

using namespace std::chrono_literals;

// The queue in front of the window, and one message over.
constexpr std::size_t max_queued_bytes = (std::size_t{128} << 10U) + large_message_bytes;

// What the scheduler may add to a deadline by running other shards first.
constexpr auto lateness = 20ms;

/// Whether the message counts against the window for as long as it is undelivered.
bool holds_window(const message_facts& facts) {
  return facts.size < large_message_bytes && !facts.unhandled && !facts.deadline &&
         !facts.cancellable && !facts.origin.awaited;
}

} // namespace

const char* order_fault(const start_origin& earlier, const start_origin& later) {
  if (earlier.thread == later.thread) {
    return "is out of order with another of its own thread";
  }
  return earlier.awaited ? "is out of order with another thread's, and one of them was waiting"
                         : "is out of the order of its endpoint's queue";
}

duration model::time_to_act(duration from, duration to) const {
  auto left = to - from;
  for (const auto& [began, ended] : standstills_) {
    left -= std::max(std::min(ended, to) - std::max(began, from), duration{});
  }
  return left;
}

void model::require(bool promise, const std::string& broken) {
  if (!promise && fault_.empty()) {
    fault_ = broken;
  }
}

void model::mix(std::size_t seen) {
  boost::hash_combine(trace_, seen);
}

void model::check(bool promise, message_index message, const char* broken) {
  if (!promise) {
    require(false, "message " + std::to_string(message) + " " + broken);
  }
}

stream_index model::add_stream() {
  streams_.emplace_back();
  return streams_.size() - 1;
}

void model::accepted(const message_facts& facts) {
  auto& stream = streams_.at(facts.stream);
  const auto message = messages_.size();
  check(!stream.must_refuse, message, "was accepted after a reset that was not acknowledged");
  check(!stream.closed, message, "was accepted by a closed endpoint");
  stream.bytes_in_flight += holds_window(facts) ? facts.size : 0;
  check(stream.bytes_in_flight <= max_window_bytes_ + max_queued_bytes, message,
        "was accepted without credit");
  stream.messages.push_back(message);
  messages_.push_back({facts, stream.unconfirmed.size()});
}

void model::refused(stream_index stream, errc why) {
  boost::hash_combine(trace_, stream * 64 + static_cast<std::size_t>(why));
}

void model::delivered(message_index message, std::size_t size, bool intact, std::uint64_t session) {
  boost::hash_combine(trace_, message);
  if (message >= messages_.size()) {
    return check(false, message, "was delivered but never sent");
  }
  auto& record = messages_[message];
  auto& stream = streams_.at(record.facts.stream);
  check(intact && size == record.facts.size, message, "was damaged");
  check(!record.session, message, "was delivered twice");
  check(!record.outcome || record.outcome->code() == errc::outcome_unknown, message,
        "was delivered after a completion that ruled it out");
  const auto [last, first] = stream.last_in_session.try_emplace(session, message);
  check(first || last->second < message, message,
        order_fault(record.facts.origin, messages_[last->second].facts.origin));
  last->second = message;
  if (holds_window(record.facts) && record.generation == stream.unconfirmed.size()) {
    stream.bytes_in_flight -= record.facts.size;
  }
  record.session = session;
}

bool model::completed(message_index message, const error& outcome, duration now) {
  boost::hash_combine(trace_, now.count() * 64 + static_cast<int>(outcome.code()));
  if (message >= messages_.size()) {
    check(false, message, "completed inside the call that sent it");
    return false;
  }
  auto& record = messages_[message];
  const auto& facts = record.facts;
  check(!record.outcome && !record.released, message, "completed twice");
  check(time_to_act(facts.deadline.value_or(now), now) <= lateness, message,
        "completed after its deadline");
  if (!outcome && facts.until_buffer_free && facts.size < large_message_bytes) {
    // From here on it is like a message that was sent without a completion.
    record.released = true;
    record.facts.has_completion = false;
    return false;
  }
  record.outcome = outcome;
  switch (outcome.code()) {
    case errc::none: check(record.session.has_value(), message, "succeeded undelivered"); break;
    case errc::no_handler: check(facts.unhandled, message, "found no handler"); break;
    case errc::system_error:
      check(!record.session && facts.size >= large_message_bytes, message, "found no memory");
      break;
    case errc::not_sent:
      check(!record.session, message, "was delivered, yet is not_sent");
      [[fallthrough]];
    case errc::outcome_unknown: return !is_given_up(record, now);
    default: check(false, message, "ended with an error that sends do not have");
  }
  return false;
}

bool model::is_given_up(const message_record& record, duration now) {
  const auto cause = record.outcome.value_or(error{}).cause();
  return (cause == errc::cancelled && record.cancelled) ||
         (cause == errc::timed_out && record.facts.deadline && record.facts.deadline <= now);
}

std::set<errc> model::forbidden_gaps(stream_index stream_number, duration now) const {
  const auto& stream = streams_.at(stream_number);
  auto causes = std::set<errc>{};
  for (const auto message : stream.messages) {
    const auto& record = messages_[message];
    if (record.facts.forbids_gap && record.generation == stream.unconfirmed.size() &&
        is_given_up(record, now)) {
      causes.insert(record.outcome->cause());
    }
  }
  return causes;
}

void model::loan_ended(message_index message, bool said_intact, bool is_unchanged) {
  const auto& outcome = messages_.at(message).outcome;
  check(!said_intact || is_unchanged, message, "changed while its loan was intact");
  check(said_intact || !outcome || outcome->code() == errc::outcome_unknown, message,
        "succeeded while it was held");
}

void model::flushed(stream_index stream, message_index before) {
  for (const auto message : streams_.at(stream).messages) {
    const auto& record = messages_[message];
    check(message >= before || record.facts.unhandled || is_settled(record), message,
          "was still pending when a later flush completed");
  }
}

void model::event(stream_index stream_number, const endpoint_event& what,
                  const endpoint_info& info) {
  boost::hash_combine(trace_, stream_number * 8 + static_cast<std::size_t>(what.kind));
  auto& stream = streams_.at(stream_number);
  require(!stream.closed, "an event came after `closed`");
  if (what.kind == event_kind::send_failed) {
    failed_without_completion(stream, what);
  } else if (what.kind == event_kind::connected || what.kind == event_kind::resumed) {
    auto& epoch = stream.epoch_of_session[info.session_id];
    require(info.epoch > epoch, "a link of a stale epoch was attached");
    epoch = info.epoch;
  } else if (what.kind == event_kind::reset || what.kind == event_kind::closed) {
    require(!lossless_ || (closing_ && what.unconfirmed == 0),
            "a session ended for no reason: " + what.cause.message());
    require(static_cast<bool>(what.cause), "a session ended without a cause");
    stream.unconfirmed.push_back(what.unconfirmed);
    stream.bytes_in_flight = 0;
    if (what.cause.code() != errc::closed && !stream.acknowledges) {
      carry_over_awaited(stream);
    }
    stream.must_refuse = stream.acknowledges;
    stream.closed = what.kind == event_kind::closed;
  }
}

void model::failed_without_completion(const stream_record& stream, const endpoint_event& what) {
  if (what.cause.code() == errc::no_handler) {
    // Each such message has an id of its own. It may be another stream's, as below.
    const auto named =
        std::ranges::find(messages_, what.id, [](const auto& each) { return each.facts.id; });
    const bool is_due =
        named != messages_.end() && named->facts.unhandled && !named->facts.has_completion;
    require(is_due, "a message without a completion found no handler");
    if (is_due && &streams_.at(named->facts.stream) == &stream) {
      require(!named->outcome, "a failure was told twice");
      named->outcome = what.cause;
    }
    return;
  }
  // Failures come in order, after all that was delivered before them.
  const auto failed = std::ranges::find_if(stream.messages, [&](message_index message) {
    return !is_settled(messages_[message]) && !messages_[message].facts.has_completion;
  });
  const bool starved = what.cause.code() == errc::system_error;
  require(starved, "a failure was told twice, or for no reason: " + what.cause.message());
  // A small one means that the failure is another stream's, on an endpoint that two have become.
  if (starved && failed != stream.messages.end() &&
      messages_[*failed].facts.size >= large_message_bytes) {
    messages_[*failed].outcome = what.cause;
  }
}

/// While its peer leaves, an endpoint that continues after a reset keeps these for the next
/// session.
void model::carry_over_awaited(const stream_record& stream) {
  for (const auto message : stream.messages) {
    if (auto& record = messages_[message];
        record.facts.origin.awaited && !record.outcome && !record.released && !record.session) {
      record.generation = stream.unconfirmed.size();
    }
  }
}

bool model::is_settled(const message_record& record) const {
  if (record.facts.has_completion || record.outcome) {
    return record.outcome.has_value();
  }
  return record.session || record.generation < streams_.at(record.facts.stream).unconfirmed.size();
}

bool model::settled() const {
  return std::ranges::all_of(messages_, [&](const auto& record) { return is_settled(record); });
}

void model::check_generation(const stream_record& stream, std::size_t generation) {
  auto session = std::optional<std::uint64_t>{};
  auto gap = std::optional<message_index>{};
  std::size_t large_gaps = 0;
  std::uint64_t missing = 0;
  for (const auto message : stream.messages) {
    const auto& record = messages_[message];
    if (record.generation != generation) {
      continue;
    }
    if (record.session) {
      check(session.value_or(*record.session) == record.session, message,
            "was replayed into another session");
      check(!gap, gap.value_or(0), "is missing, and a later one was delivered");
      check(large_gaps <= starved_[*record.session], message, "came after one that is missing");
      session = record.session;
      continue;
    }
    const bool given_up = is_given_up(record, duration::max());
    if (!record.facts.unhandled && (!given_up || record.facts.forbids_gap)) {
      // Only a large one needs memory of its receiver. It may be given up before that is known.
      if (record.facts.size >= large_message_bytes) {
        ++large_gaps;
      } else {
        gap = gap.value_or(message);
      }
    }
    missing += record.outcome ? 0U : 1U;
  }
  require(missing <= stream.unconfirmed.at(generation),
          "messages are missing that no event told their sender of");
}

void model::finish() {
  for (message_index message = 0; message < messages_.size(); ++message) {
    check(is_settled(messages_[message]), message, "was neither delivered nor failed");
  }
  for (const auto& stream : streams_) {
    require(stream.closed, "an endpoint ended without a `closed` event");
    for (std::size_t generation = 0; generation < stream.unconfirmed.size(); ++generation) {
      check_generation(stream, generation);
    }
  }
}

} // namespace weft::sim
