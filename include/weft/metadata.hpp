#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <weft/error.hpp>

namespace weft {

/// Of one call's keys and values together, with 4 bytes more for each entry.
inline constexpr std::size_t max_metadata_bytes = 8192;

using metadata_entry = std::pair<std::string_view, std::string_view>;

/// The keys and values that travel with a call. One that is made from a weft::metadata keeps its
/// bytes alive. A request's lasts as long as the request.
class metadata_view {
public:
  metadata_view() noexcept = default;

  /// Any bytes will do: an entry that is cut short ends the list.
  explicit metadata_view(std::string_view packed) noexcept : packed_{packed} {}

  /// Keys match in either case. A peer's values are its own words: escape them before printing.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view key) const noexcept;

  /// In the order in which they were set.
  [[nodiscard]] std::vector<metadata_entry> entries() const;

  [[nodiscard]] bool empty() const noexcept { return packed_.empty(); }
  [[nodiscard]] std::string_view packed() const noexcept { return packed_; }

private:
  friend class metadata;

  std::string_view packed_;
  std::shared_ptr<const std::string> owner_;
};

/// Makes a metadata_view:
///
///     const auto tenant = weft::metadata{{"tenant", "blue"}};
///     peer.call(id, key, {.metadata = tenant});
class metadata {
public:
  metadata() noexcept = default;
  explicit metadata(const metadata_view& copied);

  /// Throws what set() would give, as result::value does.
  metadata(std::initializer_list<metadata_entry> entries);

  /// Adds or replaces. A key is 1 to 255 ASCII letters, digits, `-`, `_` and `.`, and is kept in
  /// lower case. A value is any bytes. After an error nothing has changed.
  [[nodiscard]] result<> set(std::string_view key, std::string_view value);

  [[nodiscard]] metadata_view view() const noexcept { return view_; }
  operator metadata_view() const noexcept { return view(); }

private:
  void keep(std::string packed);

  metadata_view view_;
};

} // namespace weft
