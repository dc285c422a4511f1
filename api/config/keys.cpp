#include "api/config/keys.hpp"

#include <algorithm>
#include <charconv>

#include <fmt/format.h>

#include <weft/address.hpp>
#include <weft/config.hpp>

#include "base/failure.hpp"
#include "base/text.hpp"
#include "base/transports.hpp"
#include "runtime/node/options_check.hpp"

namespace weft {
namespace detail {
namespace {

using shape = config_key::shape;

template <class Value>
using choices = std::initializer_list<std::pair<std::string_view, Value>>;

failure allowed(std::string what) {
  return fail(errc::invalid_argument, std::move(what));
}

std::optional<std::uint64_t> read_scaled(std::string_view text, choices<std::uint64_t> units) {
  // Low enough that a time can be added to a clock's reading without overflow.
  constexpr std::uint64_t largest = std::uint64_t{1} << 60U;
  std::uint64_t number = 0;
  const auto [rest, problem] = std::from_chars(text.begin(), text.end(), number);
  for (const auto& [suffix, factor] : units) {
    if (problem == std::errc{} && suffix == trimmed({rest, text.end()}) &&
        number <= largest / factor) {
      return number * factor;
    }
  }
  return std::nullopt;
}

template <class Value>
result<> read_choice(Value& target, std::string_view text, choices<Value> options) {
  auto names = std::vector<std::string_view>{};
  for (const auto& [name, value] : options) {
    if (name == text) {
      target = value;
      return {};
    }
    names.push_back(name);
  }
  return allowed(fmt::format("one of {}", fmt::join(names, ", ")));
}

result<> read_value(std::string& target, std::string_view text) {
  target = text;
  return text.find('\0') == std::string_view::npos ? result<>{} : allowed("text without a NUL");
}

result<> read_value(bool& target, std::string_view text) {
  return read_choice(target, text, {{"true", true}, {"false", false}, {"1", true}, {"0", false}});
}

result<> read_value(encryption& target, std::string_view text) {
  using enum encryption;
  return read_choice(target, text, {{"tcp", tcp}, {"all", all}, {"none", none}});
}

result<> read_value(key_mode& target, std::string_view text) {
  return read_choice(target, text, {{"basic", key_mode::basic}, {"scalable", key_mode::scalable}});
}

result<> read_value(log_level& target, std::string_view text) {
  return read_choice(target, text,
                     {{"debug", log_level::debug},
                      {"info", log_level::info},
                      {"warning", log_level::warning},
                      {"error", log_level::error}});
}

result<> read_value(transport& target, std::string_view text) {
  const auto kind = parse_transport(text);
  target = kind.value_or(transport::none);
  return kind ? result<>{} : allowed("a list of shm, verbs, ud or tcp");
}

result<> read_value(duration& target, std::string_view text) {
  constexpr std::uint64_t second = 1'000'000'000;
  const auto nanoseconds = read_scaled(text, {{"us", second / 1'000'000},
                                              {"ms", second / 1000},
                                              {"s", second},
                                              {"m", 60 * second},
                                              {"h", 3600 * second}});
  target = duration{static_cast<duration::rep>(nanoseconds.value_or(0))};
  return nanoseconds || text == "0" ? result<>{}
                                    : allowed("a time such as 200us, 500ms, 30s or 5m");
}

template <std::unsigned_integral Number>
result<> read_value(Number& target, std::string_view text) {
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), target);
  return problem == std::errc{} && end == text.end()
             ? result<>{}
             : allowed(fmt::format("a whole number that is not negative and fits {} bits",
                                   8 * sizeof target));
}

/// A partition key is usually written in hexadecimal. Empty text means weft's own choice.
result<> read_value(std::optional<std::uint32_t>& target, std::string_view text) {
  target.reset();
  if (text.empty()) {
    return {};
  }
  const bool is_hexadecimal = text.starts_with("0x");
  const auto digits = text.substr(is_hexadecimal ? 2 : 0);
  const auto [end, problem] =
      std::from_chars(digits.begin(), digits.end(), target.emplace(), is_hexadecimal ? 16 : 10);
  return problem == std::errc{} && end == digits.end() ? result<>{}
                                                       : allowed("a number such as 106 or 0x8001");
}

template <class Element>
result<> read_value(std::vector<Element>& target, std::string_view text) {
  target.clear();
  for (std::size_t start = 0; !text.empty() && start <= text.size();) {
    const auto end = std::min(text.find(',', start), text.size());
    auto element = Element{};
    if (auto read = read_value(element, trimmed(text.substr(start, end - start))); !read) {
      return read;
    }
    if (std::ranges::count(target, element) == 0) {
      target.push_back(std::move(element));
    }
    start = end + 1;
  }
  return {};
}

/// `Path` leads from runtime_options to the member.
template <auto... Path>
result<> into(runtime_options& options, std::string_view text) {
  return read_value((options.*....*Path), text);
}

template <auto Member>
result<> bytes_into(runtime_options& options, std::string_view text) {
  const auto size = parse_size(text);
  options.*Member = size.value_or(0);
  return size ? result<>{} : allowed("a size such as 64, 512KiB or 64MiB");
}

result<> into_metrics_address(runtime_options& options, std::string_view text) {
  options.metrics_address = text;
  return text.empty() || address::parse(text) ? result<>{} : allowed("host:port or [IPv6]:port");
}

using all = runtime_options;

constexpr auto keys = std::to_array<config_key>({
    {"name", into<&all::name>},
    {"key_file", into<&all::key_file>, shape::path},
    {"encrypt", into<&all::encrypt>},
    {"allow_unauthenticated", into<&all::allow_unauthenticated>},
    {"transports", into<&all::transports>, shape::list},
    {"interface", into<&all::interface>},
    {"devices", into<&all::devices>, shape::list},
    {"denied_devices", into<&all::denied_devices>, shape::list},
    {"cross_process_copy", into<&all::cross_process_copy>},
    {"shards", into<&all::shards>},
    {"spin", into<&all::spin>},
    {"window_bytes", bytes_into<&all::window_bytes>},
    {"max_window_bytes", bytes_into<&all::max_window_bytes>},
    {"congestion_control", into<&all::congestion_control>},
    {"receive_budget_bytes", bytes_into<&all::receive_budget_bytes>},
    {"total_receive_budget_bytes", bytes_into<&all::total_receive_budget_bytes>},
    {"max_payload_bytes", bytes_into<&all::max_payload_bytes>},
    {"headroom_bytes", bytes_into<&all::headroom_bytes>},
    {"cache_bytes", bytes_into<&all::cache_bytes>},
    {"cache_entries", into<&all::cache_entries>},
    {"link_timeout", into<&all::link_timeout>},
    {"session_timeout", into<&all::session_timeout>},
    {"handshake_timeout", into<&all::handshake_timeout>},
    {"close_timeout", into<&all::close_timeout>},
    {"trust_refused_redial", into<&all::trust_refused_redial>},
    {"blocking_threshold", into<&all::blocking_threshold>},
    {"restart_intensity", into<&all::restart_intensity>},
    {"restart_period", into<&all::restart_period>},
    {"max_endpoints", into<&all::max_endpoints>},
    {"max_handshakes", into<&all::max_handshakes>},
    {"max_regions", into<&all::max_regions>},
    {"max_receives", into<&all::max_receives>},
    {"metrics_address", into_metrics_address},
    {"max_peer_series", into<&all::max_peer_series>},
    {"max_method_series", into<&all::max_method_series>},
    {"answer_status", into<&all::answer_status>},
    {"log_level", into<&all::log_level>},
    {"log_rate", into<&all::log_rate>},
    {"certificate.chain",
     into<&all::domain, &domain_options::certificate, &certificate_files::chain>, shape::path},
    {"certificate.private_key",
     into<&all::domain, &domain_options::certificate, &certificate_files::private_key>,
     shape::path},
    {"certificate.authority",
     into<&all::domain, &domain_options::certificate, &certificate_files::authority>, shape::path},
    {"domain.name", into<&all::domain, &domain_options::name>},
    {"domain.auth_key", into<&all::domain, &domain_options::auth_key>, shape::secret},
    {"domain.keys", into<&all::domain, &domain_options::keys>},
    {"domain.user_keys", into<&all::domain, &domain_options::user_keys>},
    {"domain.reserved_keys", into<&all::domain, &domain_options::reserved_keys>},
    {"domain.nic_limit", into<&all::domain, &domain_options::nic_limit>},
    {"rdma.traffic_class", into<&all::rdma, &rdma_options::traffic_class>},
    {"rdma.service_level", into<&all::rdma, &rdma_options::service_level>},
    {"rdma.partition_key", into<&all::rdma, &rdma_options::partition_key>},
    {"rdma.gid_index", into<&all::rdma, &rdma_options::gid_index>},
    {"rdma.retry_timeout", into<&all::rdma, &rdma_options::retry_timeout>},
    {"rdma.retry_count", into<&all::rdma, &rdma_options::retry_count>},
    {"rdma.relaxed_ordering", into<&all::rdma, &rdma_options::relaxed_ordering>},
});

} // namespace

std::span<const config_key> config_keys() noexcept {
  return keys;
}

const config_key* find_config_key(std::string_view name) noexcept {
  const auto* found = std::ranges::find(keys, name, &config_key::name);
  return found != keys.end() ? found : nullptr;
}

result<> config_layer::make_way_for(std::string_view credential) {
  if (!credential_.empty() && credential_ != credential) {
    return fail(errc::invalid_argument,
                fmt::format("give only one of {} and {}", credential_, credential));
  }
  credential_ = credential;
  options_.key_file = options_.domain.key_file = options_.domain.auth_key = "";
  if (credential != "certificate") {
    options_.domain.certificate = {};
  }
  return {};
}

result<> config_layer::set(const config_key& key, std::string_view text) {
  constexpr std::size_t max_quoted_bytes = 80;

  const bool is_credential = key.form == shape::path || key.form == shape::secret;
  if (auto made = is_credential
                      ? make_way_for(key.name.starts_with("certificate") ? "certificate" : key.name)
                      : result<>{};
      !made) {
    return made;
  }
  // An empty one, as from an unset shell variable, must not turn authentication off unnoticed.
  const auto read = is_credential && text.empty()
                        ? allowed(key.form == shape::path ? "the path of a file" : "a key")
                        : key.read(options_, text);
  const auto rule = read ? std::string{broken_rule(options_, key.name)} : read.error().message();
  if (!rule.empty()) {
    const auto given = key.form == shape::secret
                           ? ""
                           : ", not '" + escaped(text.substr(0, max_quoted_bytes)) + "'";
    return fail(errc::invalid_argument, fmt::format("{} must be {}{}", key.name, rule, given));
  }

  return {};
}

} // namespace detail

result<std::size_t> parse_size(std::string_view text) {
  const auto bytes = detail::read_scaled(
      text, {{"", 1}, {"B", 1}, {"KiB", 1U << 10U}, {"MiB", 1U << 20U}, {"GiB", 1U << 30U}});
  if (!bytes) {
    return detail::fail(errc::invalid_argument,
                        "'" + detail::escaped(text) + "' is not a size such as 8, 4KiB or 1MiB");
  }
  return *bytes;
}

} // namespace weft
