// Where options come from: a TOML file, the environment, or a key and its text.
#include <unistd.h>

#include <filesystem>

#include <fmt/format.h>
#include <toml++/toml.h>

#include <weft/config.hpp>

#include "api/config/keys.hpp"
#include "base/failure.hpp"
#include "base/small_file.hpp"
#include "base/text.hpp"

namespace weft {
namespace detail {
namespace {

constexpr std::size_t max_config_kibibytes = 1024;
constexpr std::string_view variable_prefix = "WEFT_CFG_";

std::string variable_for(std::string_view key) {
  auto name = std::string{variable_prefix};
  for (const char letter : key) {
    name += letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : '_';
  }
  return name;
}

template <class Spell>
failure unknown_key(std::string_view given, const Spell& spell) {
  auto known = std::vector<std::string>{};
  for (const auto& key : config_keys()) {
    known.emplace_back(spell(key.name));
  }
  return fail(errc::invalid_argument,
              fmt::format("unknown key '{}'; the keys are {}", escaped(given.substr(0, 80)),
                          fmt::join(known, ", ")));
}

error at(std::string_view place, const error& why) {
  return {why.code(), fmt::format("{}: {}", place, why.message())};
}

/// As it would be written in the environment.
result<std::string> text_in(const toml::node& value, const config_key& key) {
  if (const auto* text = value.as_string()) {
    return text->get();
  }
  if (const auto* number = value.as_integer()) {
    return std::to_string(number->get());
  }
  if (const auto* flag = value.as_boolean()) {
    return flag->get() ? "true" : "false";
  }
  const bool is_list = key.form == config_key::shape::list;
  if (const auto* list = value.as_array();
      is_list && list != nullptr && (list->empty() || list->is_homogeneous<std::string>())) {
    auto elements = std::vector<std::string_view>{};
    for (const auto& element : *list) {
      elements.emplace_back(element.ref<std::string>());
    }
    return fmt::format("{}", fmt::join(elements, ","));
  }
  auto unused = runtime_options{};
  const auto hint = key.read(unused, "?"); // To learn what it allows.
  return fail(errc::invalid_argument, fmt::format("{} must be {}", key.name,
                                                  !hint     ? hint.error().message()
                                                  : is_list ? "a list of strings"
                                                            : "a string"));
}

class file_reader {
public:
  file_reader(config_layer& target, const std::string& path) noexcept
      : target_{&target}, path_{&path} {}

  [[nodiscard]] result<> read(std::string_view text) const {
    try {
      return read_table(toml::parse(text), "");
    } catch (const toml::parse_error& wrong) {
      return fail(errc::invalid_argument,
                  fmt::format("{}: {}", place_of(wrong.source()), escaped(wrong.description())));
    }
  }

private:
  [[nodiscard]] std::string place_of(const toml::source_region& source) const {
    return fmt::format("{}, line {}", escaped(*path_), source.begin.line);
  }

  [[nodiscard]] result<> read_table(const toml::table& table, const std::string& prefix) const {
    for (const auto& [key, value] : table) {
      const auto name = prefix + std::string{key.str()};
      const bool is_section = std::ranges::any_of(
          config_keys(), [&](const config_key& each) { return each.name.starts_with(name + '.'); });
      const auto place = place_of(key.source());
      auto read =
          is_section && value.is_table()
              ? read_table(*value.as_table(), name + '.')
              : read_entry(name, value).map_error([&](const error& why) { return at(place, why); });
      if (!read) {
        return read;
      }
    }
    return {};
  }

  [[nodiscard]] result<> read_entry(const std::string& name, const toml::node& value) const {
    const auto* key = find_config_key(name);
    if (key == nullptr) {
      return unknown_key(name, std::identity{});
    }
    return text_in(value, *key).and_then([&](const std::string& text) {
      const bool is_path = key->form == config_key::shape::path && !text.empty();
      return target_->set(
          *key, is_path ? (std::filesystem::path{*path_}.parent_path() / text).string() : text);
    });
  }

  config_layer* target_;
  const std::string* path_;
};

result<> read_variable(config_layer& layer, std::string_view name, std::string_view text) {
  for (const auto& key : config_keys()) {
    if (variable_for(key.name) == name) {
      return layer.set(key, trimmed(text)).map_error([&](const error& why) {
        return at(name, why);
      });
    }
  }
  return unknown_key(name, variable_for);
}

} // namespace
} // namespace detail

result<> read_config_file(runtime_options& options, const std::string& path) {
  auto changed = detail::config_layer{options};
  return detail::read_small_file("the config file", path, detail::max_config_kibibytes)
      .and_then([&](const std::string& text) {
        return detail::file_reader{changed, path}.read(text);
      })
      .map([&] { options = changed.options(); });
}

result<> read_config_environment(runtime_options& options) {
  auto changed = detail::config_layer{options};
  for (char** next = environ; next != nullptr && *next != nullptr; ++next) {
    const auto entry = std::string_view{*next};
    const auto equals = entry.find('=');
    if (entry.starts_with(detail::variable_prefix) && equals != std::string_view::npos) {
      if (auto read =
              detail::read_variable(changed, entry.substr(0, equals), entry.substr(equals + 1));
          !read) {
        return read;
      }
    }
  }
  options = changed.options();
  return {};
}

result<> set_option(runtime_options& options, std::string_view key, std::string_view text) {
  const auto* found = detail::find_config_key(key);
  if (found == nullptr) {
    return detail::unknown_key(key, std::identity{});
  }
  auto changed = detail::config_layer{options};
  return changed.set(*found, text).map([&] { options = changed.options(); });
}

} // namespace weft
