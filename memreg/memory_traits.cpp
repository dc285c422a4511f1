#include "memreg/memory_traits.hpp"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <array>
#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <limits>
#include <map>
#include <memory>
#include <optional>

#include "base/failure.hpp"

namespace weft::detail {
namespace {

/// `struct procmap_query` of <linux/fs.h>, which Debian 12's headers lack.
struct mapping_query {
  static constexpr std::uint64_t readable = 1;
  static constexpr std::uint64_t writable = 2;
  static constexpr std::uint64_t shared = 8;

  std::uint64_t size = sizeof(mapping_query);
  std::uint64_t query_flags = 0;
  std::uint64_t address = 0;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::uint64_t flags = 0;
  std::uint64_t page_size = 0;
  std::uint64_t offset = 0;
  std::uint64_t inode = 0;
  std::array<std::uint64_t, 4> device_name_and_build_id{};
};

constexpr auto procmap_query = _IOWR('f', 17, mapping_query);
constexpr auto any_number_of_lines = std::numeric_limits<std::size_t>::max();

/// Finds mappings in ascending order: by PROCMAP_QUERY, or else by reading the list.
class mapping_finder {
public:
  explicit mapping_finder(std::size_t max_lines) noexcept : lines_left_{max_lines} {}

  [[nodiscard]] bool is_open() const noexcept { return maps_ != nullptr; }

  /// The mapping that holds `address`, which has no flags if there is none. Empty if that would
  /// take more lines than are left.
  [[nodiscard]] std::optional<mapping_query> find(std::uintptr_t address) {
    if (const auto found = query(address)) {
      return found;
    }
    for (; lines_left_ != 0; --lines_left_) {
      const auto listed = next_listed();
      if (!listed || listed->end > address) {
        return listed && listed->begin <= address ? *listed : mapping_query{};
      }
    }
    return std::nullopt;
  }

  /// The same, but empty if the kernel has no PROCMAP_QUERY.
  [[nodiscard]] std::optional<mapping_query> query(std::uintptr_t address) {
    auto found = mapping_query{.address = address};
    const bool answered =
        ::ioctl(::fileno(maps_.get()), procmap_query, &found) == 0 || errno == ENOENT;
    return answered ? std::optional{found} : std::nullopt;
  }

  /// Empty at the end of the list.
  [[nodiscard]] std::optional<mapping_query> next_listed() {
    auto found = mapping_query{};
    auto mode = std::array<char, 5>{};
    if (std::fscanf(maps_.get(), "%" SCNx64 "-%" SCNx64 " %4s %*s %*s %" SCNu64 "%*[^\n]",
                    &found.begin, &found.end, mode.data(), &found.inode) != 4) {
      return std::nullopt;
    }
    found.flags = (mode[0] == 'r' ? mapping_query::readable : 0) |
                  (mode[1] == 'w' ? mapping_query::writable : 0) |
                  (mode[3] == 's' ? mapping_query::shared : 0);
    return found;
  }

private:
  // Not an ifstream, whose descriptor would cross another thread's exec.
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> maps_{std::fopen("/proc/self/maps", "re"),
                                                        std::fclose};
  std::size_t lines_left_;
};

/// Empty if it would have to read more than `max_lines` of the list.
result<std::optional<memory_traits>> look_up_traits(address_range range, std::size_t max_lines) {
  auto finder = mapping_finder{max_lines};
  if (!finder.is_open()) {
    return fail_system(errc::system_error, "reading /proc/self/maps", errno);
  }
  auto traits = memory_traits{};
  for (auto next = range.begin; next < range.end;) {
    const auto found = finder.find(next);
    if (!found) {
      return std::nullopt;
    }
    if ((found->flags & mapping_query::readable) == 0) {
      return range.unmapped();
    }
    traits.writable = traits.writable && (found->flags & mapping_query::writable) != 0;
    traits.private_anonymous = traits.private_anonymous && found->inode == 0 &&
                               (found->flags & mapping_query::shared) == 0;
    next = found->end;
  }
  return traits;
}

/// A line costs about what a page does, and every process has a few hundred.
std::size_t lines_worth(address_range pages) noexcept {
  return 256 + pages.size() / page_bytes();
}

} // namespace

result<memory_traits> traits_of(address_range range) {
  return look_up_traits(range, any_number_of_lines).map([](const auto& found) { return *found; });
}

result<> check_readable(address_range range) {
  const auto pages = range.pages();
  const auto listed = look_up_traits(range, lines_worth(pages));
  if (!listed || *listed) {
    return listed.map([](const auto& /*found*/) {});
  }
  return ::madvise(pages.data(), pages.size(), MADV_POPULATE_READ) == 0
             ? result<>{}
             : traits_of(range).map([](const memory_traits& /*found*/) {});
}

result<bool> is_writable(address_range range) {
  const auto pages = range.pages();
  const auto listed = look_up_traits(range, lines_worth(pages));
  if (!listed || *listed) {
    return listed.map([](const auto& found) { return found->writable; });
  }
  // These say EINVAL for the wrong protection (madvise(2)). The list explains any other failure.
  if (::madvise(pages.data(), pages.size(), MADV_POPULATE_READ) == 0) {
    const bool written = ::madvise(pages.data(), pages.size(), MADV_POPULATE_WRITE) == 0;
    if (written || errno == EINVAL) {
      return written;
    }
  }
  return traits_of(range).map([](const memory_traits& found) { return found.writable; });
}

struct span_checker::known_mappings {
  /// Without flags if there is none.
  [[nodiscard]] mapping_query holding(std::uintptr_t address) {
    if (!find(address)) {
      if (const auto asked = finder.query(address)) {
        by_end[asked->end] = *asked;
      } else {
        while (const auto listed = finder.next_listed()) {
          by_end[listed->end] = *listed;
        }
      }
    }
    return find(address).value_or(mapping_query{});
  }

  [[nodiscard]] std::optional<mapping_query> find(std::uintptr_t address) const {
    const auto found = by_end.upper_bound(address);
    return found != by_end.end() && found->second.begin <= address ? std::optional{found->second}
                                                                   : std::nullopt;
  }

  mapping_finder finder{any_number_of_lines};
  int open_error = errno;
  std::map<std::uintptr_t, mapping_query> by_end;
};

span_checker::span_checker(bool writes)
    : known_{std::make_unique<known_mappings>()}, writes_{writes} {}

span_checker::~span_checker() = default;

result<> span_checker::check(const_bytes span) {
  const auto range = address_range::of(span);
  if (span.empty() || (range.begin < range.end && last_good_.contains(range))) {
    return {};
  }
  if (const auto fits = address_range::checked(span); !fits) {
    return failure{fits.error()};
  }
  if (!known_->finder.is_open()) {
    return fail_system(errc::system_error, "reading /proc/self/maps", known_->open_error);
  }
  for (auto next = range.begin; next < range.end; next = last_good_.end) {
    const auto found = known_->holding(next);
    if ((found.flags & mapping_query::readable) == 0) {
      return range.unmapped();
    }
    if (writes_ && (found.flags & mapping_query::writable) == 0) {
      return fail(errc::read_only_memory, fmt::format("the {} bytes at {:#x} are not all writable",
                                                      range.size(), range.begin));
    }
    last_good_ = {found.begin, found.end};
  }
  return {};
}

} // namespace weft::detail
