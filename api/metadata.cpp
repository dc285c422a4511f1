// An entry is the sizes of its key and its value, 16 bits each, and then the two.

#include <weft/metadata.hpp>

#include <algorithm>
#include <array>
#include <cstdint>

#include <fmt/core.h>

#include "base/bytes.hpp"
#include "base/failure.hpp"
#include "base/text.hpp"

namespace weft {
namespace {

using entry_sizes = std::array<std::uint16_t, 2>;

constexpr std::size_t max_metadata_key_bytes = 255;

constexpr char in_lower_case(char letter) noexcept {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

bool is_same_key(std::string_view left, std::string_view right) noexcept {
  return std::ranges::equal(left, right, {}, in_lower_case, in_lower_case);
}

bool is_metadata_key(std::string_view key) noexcept {
  constexpr std::string_view alphabet = "abcdefghijklmnopqrstuvwxyz0123456789-_.";
  return !key.empty() && key.size() <= max_metadata_key_bytes &&
         std::ranges::all_of(key, [&](char letter) {
           return alphabet.find(in_lower_case(letter)) != std::string_view::npos;
         });
}

std::optional<metadata_entry> take_entry(std::string_view& rest) noexcept {
  if (rest.size() < sizeof(entry_sizes)) {
    return std::nullopt;
  }
  const auto [key, value] =
      detail::load<entry_sizes>(reinterpret_cast<const std::byte*>(rest.data()));
  const auto body = rest.substr(sizeof(entry_sizes));
  if (body.size() < std::size_t{key} + value) {
    return std::nullopt;
  }
  rest = body.substr(std::size_t{key} + value);
  return metadata_entry{body.substr(0, key), body.substr(key, value)};
}

void append_entry(std::string& packed, std::string_view key, std::string_view value) {
  const auto sizes =
      entry_sizes{static_cast<std::uint16_t>(key.size()), static_cast<std::uint16_t>(value.size())};
  packed.append(reinterpret_cast<const char*>(sizes.data()), sizeof sizes);
  std::ranges::transform(key, std::back_inserter(packed), in_lower_case);
  packed += value;
}

} // namespace

std::optional<std::string_view> metadata_view::find(std::string_view key) const noexcept {
  for (auto rest = packed_; const auto entry = take_entry(rest);) {
    if (is_same_key(entry->first, key)) {
      return entry->second;
    }
  }
  return std::nullopt;
}

std::vector<metadata_entry> metadata_view::entries() const {
  auto all = std::vector<metadata_entry>{};
  for (auto rest = packed_; const auto entry = take_entry(rest);) {
    all.push_back(*entry);
  }
  return all;
}

metadata::metadata(std::initializer_list<metadata_entry> entries) {
  for (const auto& [key, value] : entries) {
    if (const auto added = set(key, value); !added) {
      throw tl::bad_expected_access<error>{added.error()};
    }
  }
}

metadata::metadata(const metadata_view& copied) {
  if (copied.owner_) {
    view_ = copied;
  } else if (!copied.empty()) {
    keep(std::string{copied.packed()});
  }
}

void metadata::keep(std::string packed) {
  view_.owner_ = std::make_shared<const std::string>(std::move(packed));
  view_.packed_ = *view_.owner_;
}

result<> metadata::set(std::string_view key, std::string_view value) {
  if (!is_metadata_key(key)) {
    return detail::fail(
        errc::invalid_argument,
        fmt::format("a metadata key is 1 to 255 letters, digits, '-', '_' and '.', not '{}'",
                    detail::escaped(key.substr(0, max_metadata_key_bytes))));
  }
  auto changed = std::string{};
  for (const auto& [old_key, old_value] : view().entries()) {
    if (!is_same_key(old_key, key)) {
      append_entry(changed, old_key, old_value);
    }
  }
  if (changed.size() + sizeof(entry_sizes) + key.size() + value.size() > max_metadata_bytes) {
    return detail::fail(errc::limit_reached,
                        fmt::format("with '{}', the metadata would be over 8 KiB", key));
  }
  append_entry(changed, key, value);
  keep(std::move(changed));
  return {};
}

} // namespace weft
