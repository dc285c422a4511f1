#include <weft/buffer.hpp>

#include "api/range_errors.hpp"
#include "memreg/memory_traits.hpp"
#include "runtime/operations/buffer_parts.hpp"

namespace weft {

template <class Byte>
result<buffer_list<Byte>> buffer_list<Byte>::of(std::span<const std::span<Byte>> buffers,
                                                std::shared_ptr<void> owner) {
  return detail::build_list([&]() -> result<buffer_list> {
    if (const auto allowed = detail::check_list_length("buffer", buffers.size()); !allowed) {
      return detail::failure{allowed.error()};
    }
    auto memory = detail::span_checker{!std::is_const_v<Byte>};
    auto made = std::make_shared<detail::buffer_parts>();
    for (std::size_t index = 0; index < buffers.size(); ++index) {
      const auto each = buffers[index];
      const auto usable = memory.check(each).and_then(
          [&] { return detail::check_list_bytes(made->bytes.size(), each.size()); });
      if (!usable) {
        return detail::at_index("buffer", index, usable.error());
      }
      made->bytes.join(detail::writable(each));
    }
    made->owner = std::move(owner);
    return buffer_list{std::move(made)};
  });
}

template <class Byte>
std::size_t buffer_list<Byte>::size_bytes() const noexcept {
  return parts_ ? parts_->bytes.size() : 0;
}

template result<buffer_list<std::byte>> buffer_list<std::byte>::of(
    std::span<const std::span<std::byte>>, std::shared_ptr<void>);
template result<buffer_list<const std::byte>> buffer_list<const std::byte>::of(
    std::span<const std::span<const std::byte>>, std::shared_ptr<void>);
template std::size_t buffer_list<std::byte>::size_bytes() const noexcept;
template std::size_t buffer_list<const std::byte>::size_bytes() const noexcept;

} // namespace weft
