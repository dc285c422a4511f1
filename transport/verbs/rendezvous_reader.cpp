#include "transport/verbs/rendezvous_reader.hpp"

namespace weft::detail {

bool rendezvous_reader::take(const exposure& source) {
  if (source.size == 0 || source.size > fragment_bytes || source.rail >= rails_->size() ||
      open_.size() == rails_->size() * link_depth::deepest().fragments) {
    return session_->violation("an exposure past the limits");
  }
  const auto target = session_->open_chunk({source.place, source.size});
  if (!target || target->empty()) {
    return session_->break_link(buffer_taken_back());
  }
  open_.push({source, *target});
  session_->lend_to_card(source.place.message, source.size);
  return true;
}

result<> rendezvous_reader::read_more() {
  for (std::size_t index = 0; index < open_.size(); ++index) {
    auto& next = open_[index];
    if (index != 0 && open_.front().memory->size() != open_.front().target.size()) {
      break; // The first is being read in parts, and needs what memory can be pinned.
    }
    if (next.memory) {
      continue;
    }
    auto& rail = *(*rails_)[next.source.rail];
    const auto wanted = next.target.first(rail.max_transfer_bytes()).front();
    auto memory = fragment_memory::prepare(rail.owner(), &memory_, wanted, IBV_ACCESS_LOCAL_WRITE,
                                           index == 0);
    if (!memory) { // Unless it is the first, the fragment before it will make room.
      return memory.error().code() == errc::memlock_limit && index != 0 ? result<>{}
                                                                        : failure{memory.error()};
    }
    const auto& held = next.memory.emplace(std::move(*memory));
    next.posted_at = clock_->now();
    const auto done = next.source.size - next.target.size();
    rail.read(element_of(held.for_the_card(), held.region()),
              {next.source.address + done, next.source.key},
              {work::owner::reader, retired_ + index});
  }
  return {};
}

void rendezvous_reader::finish(std::uint64_t tag) {
  auto& read = open_[tag - retired_];
  read.arrived = true;
  read.busy += stopwatch_.finish(read.source.rail, read.posted_at, clock_->now());
  read.memory->finish_writing();
  while (!open_.empty() && std::exchange(open_.front().arrived, false)) {
    auto& oldest = open_.front();
    const auto message = oldest.source.place.message;
    const auto size = oldest.memory->size();
    oldest.memory.reset();
    oldest.target.drop_front(size);
    if (oldest.target.empty()) {
      lane_->queue(packet_kind::read_done, read_report{retired_++, oldest.busy});
      open_.drop_front();
    }
    session_->chunk_landed(message, size);
  }
}

} // namespace weft::detail
