#include "metrics/method_table.hpp"

#include <algorithm>
#include <bit>
#include <new>

#include "base/exhaustion.hpp"
#include "base/text.hpp"

namespace weft::detail {
namespace {

constexpr std::size_t max_method_name_bytes = 64;

std::string number_of(message_id id) {
  return std::to_string(static_cast<unsigned>(id));
}

call_totals totals_of(const method_table::method& counted,
                      call_counters method_table::both_ends::*end) {
  auto totals = call_totals{};
  for (const auto& shard : counted.by_shard) {
    const auto& counters = shard.*end;
    for (std::size_t index = 0; index < counters.outcomes.size(); ++index) {
      const auto outcome = static_cast<call_outcome>(index);
      totals.answered += is_answered(outcome) ? counters.outcomes[index].value() : 0;
      totals.failed += is_failure(outcome) ? counters.outcomes[index].value() : 0;
    }
    totals.failed += counters.refused;
    totals.failed_in_a_row += counters.failed_in_a_row.value();
  }
  return totals;
}

} // namespace

method_table::method_table(std::size_t cap, std::size_t shards)
    : slots_(std::bit_ceil(2 * cap + 1)),
      is_full_{cap == 0},
      cap_{cap},
      other_{{}, "other", shards} {
  other_.is_named = true;
}

[[gnu::noinline]] method_table::method& method_table::add(message_id id) noexcept {
  const auto lock = std::scoped_lock{mutex_};
  auto slot = first_slot(id);
  while (slots_[slot] != nullptr && slots_[slot].load()->id != id) {
    slot = (slot + 1) & (slots_.size() - 1);
  }
  if (slots_[slot] == nullptr && methods_.size() < cap_) {
    try {
      const auto may_fail = fallible_section{};
      slots_[slot] = &methods_.emplace_back(id, number_of(id), other_.by_shard.size());
      is_full_ = methods_.size() == cap_;
    } catch (const std::bad_alloc&) { // This call counts as another's, and the next tries again.
    }
  }
  return slots_[slot] != nullptr ? *slots_[slot] : other_;
}

void method_table::name(method& named, std::string_view name) noexcept {
  const auto lock = std::scoped_lock{mutex_};
  if (named.is_named || name.empty()) {
    return;
  }
  try {
    const auto may_fail = fallible_section{};
    auto label = escaped(name.substr(0, max_method_name_bytes));
    // Two series with the same labels would spoil a whole scrape.
    const bool is_taken = label == other_.label || label.find('#') != std::string::npos ||
                          label.find_first_not_of("0123456789") == std::string::npos ||
                          std::ranges::count(methods_, label, &method::label) != 0;
    named.label = is_taken ? label + '#' + number_of(named.id) : std::move(label);
    named.is_named = true;
  } catch (const std::bad_alloc&) { // It keeps its number.
  }
}

std::vector<std::pair<std::string, const method_table::method*>> method_table::list() const {
  const auto lock = std::scoped_lock{mutex_};
  auto all = std::vector<std::pair<std::string, const method*>>{};
  for (const auto& each : methods_) {
    all.emplace_back(each.label, &each);
  }
  all.emplace_back(other_.label, &other_);
  return all;
}

std::vector<method_report> method_table::report() const {
  auto reports = std::vector<method_report>{};
  for (const auto& [label, counted] : list()) {
    auto report = method_report{label, totals_of(*counted, &both_ends::made),
                                totals_of(*counted, &both_ends::served)};
    if (counted != &other_ ||
        report.made.answered + report.made.failed + report.served.answered + report.served.failed !=
            0) {
      reports.push_back(std::move(report));
    }
  }
  return reports;
}

} // namespace weft::detail
