#include "memreg/coverage.hpp"

#include <cstdio>
#include <mutex>

#include <fmt/core.h>
#include <boost/icl/interval_map.hpp>
#include <boost/icl/interval_set.hpp>
#include <boost/icl/right_open_interval.hpp>

#include "base/failure.hpp"

namespace weft::detail {
namespace {

namespace icl = boost::icl;

using stretch = icl::right_open_interval<std::uintptr_t>;

std::size_t max_map_count() {
  std::size_t count = 0;
  const auto setting = std::unique_ptr<std::FILE, int (*)(std::FILE*)>{
      std::fopen("/proc/sys/vm/max_map_count", "re"), fclose};
  constexpr std::size_t kernel_default = 65530;
  return setting && std::fscanf(setting.get(), "%zu", &count) == 1 ? count : kernel_default;
}

class counted_coverage final : public coverage {
public:
  explicit counted_coverage(const userfault& kernel) : kernel_{&kernel} {}

  result<> add(address_range pages) override {
    const auto wanted = stretch{pages.begin, pages.end};
    const auto lock = std::scoped_lock{mutex_};
    if (full() && !icl::intersects(registered_, stretch{pages.begin - 1, pages.end + 1})) {
      return fail(errc::limit_reached,
                  fmt::format("{} separate ranges are watched, which may take a quarter of "
                              "vm.max_map_count; raise that, or watch fewer",
                              max_stretches_));
    }
    return kernel_->add(pages).map([&] {
      registered_ += wanted;
      watchers_ += std::pair{wanted, 1};
    });
  }

  void remove(address_range pages) override {
    const auto lock = std::scoped_lock{mutex_};
    watchers_ -= std::pair{stretch{pages.begin, pages.end}, 1};
    for (auto from = pages.begin; from < pages.end;) {
      const auto next = watchers_.lower_bound(stretch{from, from + 1});
      if (next == watchers_.end() || next->first.lower() > from) {
        release(from, next == watchers_.begin() ? 0 : std::prev(next)->first.upper(),
                next == watchers_.end() ? ~std::uintptr_t{0} : next->first.lower());
      }
      from = next == watchers_.end() ? pages.end : next->first.upper();
    }
  }

  bool may_have_event(address_range pages) override {
    const auto lock = std::scoped_lock{mutex_};
    if (kernel_->settled()) {
      released_unsettled_.reset();
      return false;
    }
    return icl::intersects(registered_, stretch{pages.begin, pages.end}) ||
           released_unsettled_.value_or(address_range{}).overlap(pages) != 0;
  }

private:
  [[nodiscard]] bool full() const { return registered_.iterative_size() >= max_stretches_; }

  /// Nobody watches from `low` to `high`. Unregisters that much of the stretch that holds `page`.
  void release(std::uintptr_t page, std::uintptr_t low, std::uintptr_t high) {
    const auto covering = registered_.find(page);
    if (covering == registered_.end() ||
        (full() && covering->lower() < low && high < covering->upper())) {
      return; // Cutting it in two would be one stretch too many. It goes with a neighbour.
    }
    const auto idle =
        address_range{std::max(low, covering->lower()), std::min(high, covering->upper())};
    registered_ -= stretch{idle.begin, idle.end};
    kernel_->remove(idle);
    released_unsettled_ = kernel_->settled()
                              ? std::nullopt
                              : std::optional{released_unsettled_.value_or(idle).hull(idle)};
  }

  const userfault* kernel_;
  std::size_t max_stretches_ = max_map_count() / 4 / 2;
  std::mutex mutex_;
  std::optional<address_range> released_unsettled_; ///< Covers all released since it last settled.
  icl::interval_set<std::uintptr_t, std::less, stretch> registered_;
  icl::interval_map<std::uintptr_t, int, icl::partial_absorber, std::less, icl::inplace_plus,
                    icl::inter_section, stretch>
      watchers_;
};

} // namespace

std::unique_ptr<coverage> make_coverage(const userfault& kernel) {
  return std::make_unique<counted_coverage>(kernel);
}

} // namespace weft::detail
