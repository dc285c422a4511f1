#include "transport/verbs/rdma_address.hpp"

#include <arpa/inet.h>

#include <charconv>

#include <fmt/core.h>

namespace weft::detail {
namespace {

template <class Number>
bool read_number(std::string_view text, Number& value) {
  const auto [end, status] = std::from_chars(text.begin(), text.end(), value);
  return status == std::errc{} && end == text.end();
}

} // namespace

std::optional<gid> gid_of(std::string_view host) {
  const auto* prefix = host.find(':') == std::string_view::npos ? "::ffff:" : "";
  const auto text = prefix + std::string{host.substr(0, host.find('%'))};
  auto value = gid{};
  return ::inet_pton(AF_INET6, text.c_str(), value.data()) == 1 ? std::optional{value}
                                                                : std::nullopt;
}

std::optional<rdma_address> rdma_address::parse(std::string_view text) {
  const auto first = text.find('/');
  const auto last = text.rfind('/');
  if (first == last) {
    return std::nullopt;
  }
  const auto global = gid_of(text.substr(first + 1, last - first - 1));
  auto value = rdma_address{.global_id = global.value_or(gid{})};
  const bool valid = global && read_number(text.substr(0, first), value.lid) &&
                     read_number(text.substr(last + 1), value.queue_pair) &&
                     value.queue_pair <= max_queue_pair;
  return valid ? std::optional{value} : std::nullopt;
}

std::string gid_text(const gid& value) {
  auto text = std::array<char, INET6_ADDRSTRLEN>{};
  return ::inet_ntop(AF_INET6, value.data(), text.data(), text.size());
}

std::string to_string(const rdma_address& where) {
  return fmt::format("{}/{}/{}", where.lid, gid_text(where.global_id), where.queue_pair);
}

} // namespace weft::detail
