#include "options.hpp"

#include <string>
#include <string_view>

#include <fmt/core.h>

namespace weft::detail::c {
namespace {

/// `take` gives false for a key that it does not know.
template <class Take>
void for_each_option(const weft_option* list, std::string_view purpose, const Take& take) {
  for (; list != nullptr && list->key != WEFT_OPTION_END; ++list) {
    if (!take(*list)) {
      reject(fmt::format("option {}", list->key), fmt::format("is not one for {}", purpose));
    }
  }
}

std::string_view option_text(const weft_option& option) {
  return text_of(static_cast<const char*>(option.pointer), "an option's text");
}

void add_entry(metadata& keys, std::string_view text) {
  const auto equals = text.find('=');
  if (equals == std::string_view::npos) {
    reject("WEFT_OPTION_METADATA", "takes \"key=value\"");
  }
  if (const auto added = keys.set(text.substr(0, equals), text.substr(equals + 1)); !added) {
    throw tl::bad_expected_access{added.error()};
  }
}

} // namespace

operation_settings read_operation_options(const weft_option* list) {
  auto read = operation_settings{};
  auto keys = metadata{};
  for_each_option(list, "an operation", [&](const weft_option& option) {
    auto& into = read.options;
    const bool is_on = option.number != 0;
    switch (option.key) {
      case WEFT_OPTION_TIMEOUT_NS:
        into.timeout = option.number == WEFT_FOREVER ? std::nullopt
                                                     : std::optional{duration_of(option.number)};
        return true;
      case WEFT_OPTION_CANCELLER:
        into.stop = open(static_cast<const weft_canceller*>(option.pointer)).source.get_token();
        return true;
      case WEFT_OPTION_FENCE: into.fence = is_on; return true;
      case WEFT_OPTION_FAIL_FAST: into.fail_fast = is_on; return true;
      case WEFT_OPTION_RESET_ON_GAP: into.reset_on_gap = is_on; return true;
      case WEFT_OPTION_REMOTE_DATA: into.data = option.number; return true;
      case WEFT_OPTION_ALLOW_TRUNCATION: into.allow_truncation = is_on; return true;
      case WEFT_OPTION_METADATA:
        add_entry(keys, option_text(option));
        into.metadata = keys;
        return true;
      case WEFT_OPTION_WAIT_FOR_ROOM: read.waits_for_room = is_on; return true;
      case WEFT_OPTION_UNTIL_BUFFER_FREE: read.until_buffer_free = is_on; return true;
      default: return false;
    }
  });
  return read;
}

connect_options read_connect_options(const weft_option* list) {
  auto into = connect_options{};
  for_each_option(list, "weft_connect", [&](const weft_option& option) {
    switch (option.key) {
      case WEFT_OPTION_CHANNEL: into.channel = option_text(option); return true;
      case WEFT_OPTION_PEER_NAME: into.peer_name = option_text(option); return true;
      case WEFT_OPTION_SHARD: into.shard = option.number; return true;
      case WEFT_OPTION_CONTINUE_AFTER_RESET:
        into.continue_after_reset = option.number != 0;
        return true;
      case WEFT_OPTION_LINK_TIMEOUT_NS:
        into.timeouts.link = duration_of(option.number);
        return true;
      case WEFT_OPTION_SESSION_TIMEOUT_NS:
        into.timeouts.session = duration_of(option.number);
        return true;
      default: return false;
    }
  });
  return into;
}

region_options read_region_options(const weft_option* list, std::uint32_t access) {
  auto into = region_options{.access = rights_of(access)};
  for_each_option(list, "a region", [&](const weft_option& option) {
    into.key = option.number;
    return option.key == WEFT_OPTION_KEY;
  });
  return into;
}

grant_options read_grant_options(const weft_option* list) {
  auto into = grant_options{};
  for_each_option(list, "a grant", [&](const weft_option& option) {
    into.expires_after = duration_of(option.number);
    return option.key == WEFT_OPTION_EXPIRES_AFTER_NS;
  });
  return into;
}

rights rights_of(std::uint32_t access) {
  if (access > WEFT_ACCESS_ALL) {
    reject("access", "has a bit that is not a WEFT_ACCESS_ one");
  }
  return static_cast<rights>(access);
}

} // namespace weft::detail::c
