#include "services/stream_table.hpp"

#include <random>
#include <stdexcept>

#include "services/stream_state.hpp"

namespace weft::detail {

stream_table::stream_table() {
  auto entropy = std::random_device{};
  next_id_ = std::uniform_int_distribution<std::uint64_t>{}(entropy);
}

std::shared_ptr<stream_table> stream_table::of(const domain& node) {
  auto table = std::static_pointer_cast<stream_table>(
      node.attachment("weft.streams", [] { return std::make_shared<stream_table>(); }));
  if (table) {
    std::call_once(table->handler_set_, [&] {
      node.on_message(stream_message_id, [table](message received) { table->handle(received); });
    });
  }
  return table;
}

std::shared_ptr<stream_state> stream_table::stripe::find(stream_id id, const endpoint& peer,
                                                         bool is_client) const {
  for (auto [next, end] = streams.equal_range(id); next != end; ++next) {
    if (next->second->is_client() == is_client && next->second->peer() == peer) {
      return next->second;
    }
  }
  return nullptr;
}

bool stream_table::add(const std::shared_ptr<stream_state>& opened) {
  auto& own = stripe_of(opened->id());
  const auto lock = std::scoped_lock{own.mutex};
  if (own.find(opened->id(), opened->peer(), opened->is_client())) {
    return false;
  }
  if (opened->is_client()) {
    const auto counting = std::scoped_lock{opened_mutex_};
    auto& count = opened_[opened->peer()];
    if (count == max_streams) {
      return false;
    }
    ++count;
  }
  own.streams.emplace(opened->id(), opened);
  return true;
}

void stream_table::remove(const stream_state& ended) {
  auto& own = stripe_of(ended.id());
  const auto lock = std::scoped_lock{own.mutex};
  for (auto [next, end] = own.streams.equal_range(ended.id()); next != end; ++next) {
    if (next->second.get() == &ended) {
      if (const auto counting = std::scoped_lock{opened_mutex_};
          ended.is_client() && --opened_[ended.peer()] == 0) {
        opened_.erase(ended.peer());
      }
      own.streams.erase(next);
      return;
    }
  }
}

void stream_table::handle(message received) {
  const auto frame = stream_frame::parse(received.bytes());
  if (!frame) {
    throw std::invalid_argument{"message 65535 is for streams, and this is no frame of one"};
  }
  auto& own = stripe_of(frame->header.stream);
  auto lock = std::unique_lock{own.mutex};
  const auto target =
      own.find(frame->header.stream, received.endpoint(), frame->header.is_from_client == 0);
  lock.unlock();
  if (target) { // Otherwise the frame has crossed with the stream's end.
    target->handle(*frame);
  }
}

} // namespace weft::detail
