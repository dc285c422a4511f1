#include <weft/message.hpp>

#include <utility>

#include "runtime/session/delivery.hpp"

namespace weft {

payload::payload(payload&& other) noexcept {
  *this = std::move(other);
}

payload& payload::operator=(payload&& other) noexcept {
  owner_ = std::exchange(other.owner_, nullptr);
  headroom_ = std::exchange(other.headroom_, {});
  bytes_ = std::exchange(other.bytes_, {});
  return *this;
}

payload message::retain() const {
  return parts_->source->retain(parts_->bytes);
}

} // namespace weft
