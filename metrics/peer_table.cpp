#include "metrics/peer_table.hpp"

namespace weft::detail {

peer_table::cell* peer_table::join(const std::string& peer, std::size_t cap) {
  auto found = listed_.find(peer);
  if (found == listed_.end()) {
    if (listed_.size() >= cap) {
      return nullptr;
    }
    auto& fresh = cells_.claim();
    const auto name = std::string_view{peer}.substr(0, fresh.name.size() - 1);
    std::copy(name.begin(), name.end(), fresh.name.begin());
    fresh.name_size = static_cast<std::uint8_t>(name.size());
    std::fill(fresh.figures.begin(), fresh.figures.end(), 0);
    ++fresh.generation;
    found = listed_.emplace(peer, &fresh).first;
  }
  ++found->second->endpoints;
  return found->second;
}

void peer_table::leave(const std::string& peer) {
  const auto found = listed_.find(peer);
  if (auto& held = *found->second; --held.endpoints == 0) {
    ++held.generation;
    held.release();
    listed_.erase(found);
  }
}

std::map<std::string, peer_figures::values> peer_table::read() const {
  auto peers = std::map<std::string, peer_figures::values>{};
  cells_.for_each([&](const cell& each) {
    const auto generation = each.generation.load();
    const auto name = std::string(each.name.begin(), each.name.begin() + each.name_size.load());
    auto figures = peer_figures::values{};
    std::copy(each.figures.begin(), each.figures.end(), figures.begin());
    if (generation % 2 == 1 && generation == each.generation) {
      peers.emplace(name, figures);
    }
  });
  return peers;
}

} // namespace weft::detail
