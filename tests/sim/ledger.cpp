#include "sim/ledger.hpp"

#include <algorithm>
#include <cstring>

namespace weft::sim {
namespace {

constexpr auto seal_marker = std::byte{0xc3};

bool is_sealed(std::span<const std::byte> bytes) {
  return bytes.empty() || (bytes.front() == seal_marker &&
                           std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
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

ledger::node_memory& ledger::add_node() {
  return nodes_.emplace_back(node_memory{test::byte_vector(600 * test::kib)});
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
  std::ranges::fill(ended.bytes, seal_marker);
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

void ledger::fetched(std::size_t index, std::uint64_t value) {
  check(find_node(records_.at(index).target)->fetched.insert(value).second, index,
        "fetched a value that another had");
}

bool ledger::is_excused(const operation_record& record, const error& outcome) const {
  const auto why = outcome.cause() == errc::none ? outcome.code() : outcome.cause();
  const bool after_a_failed_put = std::ranges::any_of(records_, [](const auto& each) {
    return each.type == operation_type::put && each.outcome.value_or(error{});
  });
  return !model_->lossless() ||
         (record.type == operation_type::receive && why != errc::truncated) ||
         (record.limited && (why == errc::timed_out || why == errc::cancelled)) ||
         (why == errc::invalid_key &&
          (record.forged || (record.remote != nullptr && record.remote->revoking))) ||
         (outcome.code() == errc::remote_error && record.turned_down) ||
         (why == errc::access_denied && record.granted_early) ||
         (why == errc::put_failed && after_a_failed_put);
}

void ledger::completed(std::size_t index, const error& outcome) {
  auto& record = records_.at(index);
  check(record.accepted, index, "completed inside the call that started it");
  check(!record.outcome, index, "completed twice");
  if (outcome && !is_excused(record, outcome)) {
    check(false, index, ("failed for no reason: " + outcome.message()).c_str());
  }
  model_->mix(index * 64 + static_cast<std::size_t>(outcome.code()));
  record.outcome = outcome;
  if (!outcome && record.type == operation_type::get) {
    check(test::matches(record.local, label_for(index)), index, "read the wrong bytes");
  } else if (!outcome && record.type == operation_type::put) {
    check(record.remote->sealed || test::matches(record.remote->bytes, label_for(index)), index,
          "succeeded without having landed");
  } else if (record.type == operation_type::atomic && outcome.code() == errc::outcome_unknown) {
    ++find_node(record.target)->maybe_added;
  }
  check(outcome || !record.turned_down, index, "succeeded though its handler failed it");
  check(outcome || !record.forged, index, "succeeded with a wrong key");
  std::ranges::fill(record.local, seal_marker); // If weft still used them, that would show.
}

bool ledger::settled() const {
  return std::ranges::all_of(records_, [this](const operation_record& record) {
    const bool unread = record.type == operation_type::tagged && model_->lossless() &&
                        record.outcome && !*record.outcome && record.effects == 0;
    return !record.accepted || record.type == operation_type::receive ||
           (record.outcome && !unread);
  });
}

void ledger::finish() {
  for (std::size_t index = 0; index < records_.size(); ++index) {
    const auto& record = records_[index];
    const auto code = record.outcome.value_or(error{errc::not_sent}).code();
    check(record.accepted == record.outcome.has_value(), index, "never completed");
    check(!record.accepted || is_sealed(record.local), index, "touched its buffer after its end");
    check(record.effects == 0 || code == errc::none || code == errc::outcome_unknown ||
              code == errc::remote_error,
          index, "took effect, though its completion ruled that out");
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
