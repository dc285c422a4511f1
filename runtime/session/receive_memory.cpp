#include "runtime/session/receive_memory.hpp"

#include <utility>

#include "base/failure.hpp"

namespace weft::detail {

namespace {

std::shared_ptr<memory_budget> make_budget(const node_context& node) {
  return std::make_shared<memory_budget>(node.options.receive_budget_bytes, node.receive_budget,
                                         node.options.max_payload_bytes);
}

} // namespace

receive_memory::receive_memory(const node_context& node, std::function<void()> wake)
    : node_{&node}, wake_{std::move(wake)}, budget_{make_budget(node)} {}

void receive_memory::begin_session() {
  budget_->stop_waiting();
  if (budget_->used_bytes() != 0) {
    budget_ = make_budget(*node_);
  }
}

result<receive_buffer> receive_memory::allocate_reply(std::size_t size) {
  if (!reply_budget_) {
    reply_budget_ = std::make_shared<memory_budget>(node_->options.receive_budget_bytes, nullptr,
                                                    node_->options.max_payload_bytes);
  }
  return allocate(*reply_budget_, size, 0, 0);
}

result<receive_buffer> receive_memory::allocate(memory_budget& budget, std::size_t size,
                                                std::size_t headroom, std::size_t kept_beside) {
  if (!budget.admits(size + kept_beside)) {
    return fail(errc::message_too_large);
  }
  if (!budget.fits_or_wait(size + kept_beside, wake_)) {
    return fail(errc::would_block);
  }
  try {
    auto block = budget.allocate(headroom + size, kept_beside);
    return receive_buffer{{block.get() + headroom, size}, std::move(block)};
  } catch (const std::bad_alloc&) {
    budget.stop_waiting();
    return failure{out_of_memory()};
  }
}

result<stored_payload> receive_memory::copy_unexpected(const_bytes bytes) {
  auto kept = stored_payload{};
  if (bytes.size() > kept.inside.size()) {
    return allocate(*budget_, bytes.size(), 0, unexpected_overhead_bytes)
        .map([&](const receive_buffer& block) {
          copy_bytes(block.bytes.data(), bytes);
          kept.outside = {block.owner, block.bytes.data()};
          return std::move(kept);
        });
  }
  const auto charged = bytes.size() + unexpected_overhead_bytes;
  if (!budget_->admits(charged) || !budget_->fits_or_wait(charged, wake_)) {
    return fail(errc::would_block);
  }
  kept.charge = budget_->charge(charged);
  copy_bytes(kept.inside.data(), bytes);
  return kept;
}

bool receive_memory::has_room_for(std::size_t size) {
  if (budget_->used_bytes() == 0 || budget_->fits_or_wait(size, wake_)) {
    return true;
  }
  budget_->wake_when_empty(wake_);
  return false;
}

std::shared_ptr<std::byte> receive_memory::copy_request(const_bytes bytes) noexcept {
  try {
    auto block = budget_->allocate(bytes.size());
    copy_bytes(block.get(), bytes);
    return block;
  } catch (const std::bad_alloc&) {
    budget_->stop_waiting();
    return nullptr;
  }
}

bool receive_memory::lacks_room_for(std::size_t size) {
  // Asking again while in line for a buffer would replace that request, and lose its wake-up.
  if (budget_->used_bytes() != 0 && budget_->is_waiting()) {
    budget_->wake_when_empty(wake_);
    return true;
  }
  return !has_room_for(size);
}

} // namespace weft::detail
