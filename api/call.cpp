#include <weft/call.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <utility>

#include "memreg/budget.hpp"
#include "runtime/session/call_table.hpp"

namespace weft {

void parcel::release_from_budget() const {
  detail::memory_budget::hand_over(std::const_pointer_cast<std::byte>(outside_));
}

request& request::operator=(request&& other) noexcept {
  if (this != &other) {
    detail::call_table::drop(*this);
    from_ = std::move(other.from_);
    bytes_ = std::move(other.bytes_);
    metadata_ = std::move(other.metadata_);
    deadline_ = other.deadline_;
    number_ = other.number_;
    id_ = other.id_;
    answered_ = other.answered_;
  }
  return *this;
}

std::stop_token request::stop_token() const {
  return detail::call_table::stop_token(*this);
}

result<weft::endpoint> request::hold_open() const {
  return detail::set_up([this] { return detail::call_table::hold_open(*this); });
}

void request::reply(std::span<const std::byte> bytes) {
  detail::call_table::reply(*this, errc::none, bytes, nullptr);
}

void request::reply(std::span<const std::byte> bytes, std::shared_ptr<void> owner) {
  detail::call_table::reply(*this, errc::none, bytes, std::move(owner));
}

void request::fail(const error& why) {
  constexpr std::size_t max_text_bytes = 4096;
  const auto whole = detail::critical_section{};
  const auto text = why.message().substr(0, max_text_bytes);
  auto body = detail::operation_header_bytes{};
  body.add(static_cast<std::uint32_t>(why.code()));
  body.add(why.status());
  body.add_bytes(std::as_bytes(std::span{text}));
  detail::call_table::reply(*this, errc::remote_error, body.bytes(), nullptr);
}

request::~request() {
  detail::call_table::drop(*this);
}

} // namespace weft
