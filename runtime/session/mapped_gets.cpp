#include "runtime/session/mapped_gets.hpp"

#include <algorithm>

#include "runtime/session/session_state.hpp"

namespace weft::detail {
namespace {

// What one poll reads before the shard's links get their turn.
constexpr std::size_t mapped_step_bytes = std::size_t{1} << 20U;

// What ending a get costs of that, however small it is.
constexpr std::size_t mapped_get_overhead_bytes = 1024;

} // namespace

std::optional<mapped_gets::source> mapped_gets::resolve(frame_header header,
                                                        const_bytes ranges) const {
  auto& carried = owner_->protocol();
  const auto* mapper = carried.mapper();
  if (mapper == nullptr || is_fenced(header) || ranges.empty()) {
    return std::nullopt;
  }
  auto found = source{};
  const mapped_region* region = nullptr;
  for (; !ranges.empty(); ranges = ranges.subspan(sizeof(remote_range))) {
    const auto range = load<remote_range>(ranges.data());
    if (region == nullptr || region->named.generation != range.generation) {
      const auto* mapped = mapper->find_mapped(range.generation);
      if (mapped == nullptr || (*mapped)->is_revoked()) {
        return std::nullopt;
      }
      region = mapped->get();
      if (std::ranges::find(found.regions, *mapped) == found.regions.end()) {
        found.regions.push_back(*mapped);
      }
    }
    const auto bytes = region->bytes_at(range.address - region->named.address, range.length);
    if (!bytes || range.incarnation != region->named.incarnation ||
        range.key != region->named.key) {
      return std::nullopt;
    }
    found.bytes.add(*bytes);
  }
  // Nothing promises that a get sees an earlier put, but on this link it always has.
  return carried.out().puts_have_landed() ? std::optional{std::move(found)} : std::nullopt;
}

std::optional<logged_at> mapped_gets::write(source& from, const scattered<mutable_bytes>& targets) {
  jobs_.make_room();
  if (!is_polled_) {
    owner_->endpoint().loop().start_polling(*this);
    is_polled_ = true;
  }
  const auto header = frame_header{frame_type::rma_notification, flags_of(operation_kind::get)};
  const auto place =
      owner_->protocol().out().write(header, {}, true, 0, [](mutable_bytes /*none*/) {});
  if (place) {
    auto added = job{place->number, std::move(from)};
    if (targets.size() < large_message_bytes) {
      read(added, targets, targets.size());
    }
    unread_ += added.is_read() ? 0U : 1U;
    jobs_.push(std::move(added));
  }
  return place;
}

void mapped_gets::read(job& get, const scattered<mutable_bytes>& targets,
                       std::size_t max_bytes) noexcept {
  const auto piece = targets.from(get.read_bytes).first(max_bytes).as_part_of(targets.size());
  copy_spans(piece, get.from.bytes.from(get.read_bytes).first(max_bytes));
  get.read_bytes += piece.size();
  get.revoked =
      std::ranges::any_of(get.from.regions, [](const auto& each) { return each->is_revoked(); });
  if (get.revoked) { // The piece may have what the peer's host has written since.
    piece.for_each([](mutable_bytes span) { std::ranges::fill(span, std::byte{}); });
  }
}

void mapped_gets::advance() {
  auto& carried = owner_->protocol();
  auto& asked = carried.out().asked();
  for (std::size_t spent = 0; !jobs_.empty() && spent < mapped_step_bytes;
       spent += mapped_get_overhead_bytes) {
    auto& oldest = jobs_.front();
    if (!oldest.is_read()) {
      if (const auto* op = asked.operation_of(oldest.number)) { // Or else it has been given up.
        const auto before = oldest.read_bytes;
        read(oldest, op->targets, mapped_step_bytes);
        spent += oldest.read_bytes - before;
        if (!oldest.is_read()) {
          break;
        }
      }
      --unread_;
    }
    const auto ended = jobs_.pop();
    carried.counters().one_sided_operations.add();
    asked.carried_out(ended.number,
                      ended.revoked ? fail(errc::invalid_key) : result<std::uint64_t>{0});
  }
  carried.out().complete_delivered();
}

bool mapped_gets::poll() {
  if (jobs_.empty() || owner_->record().distrust) {
    return false;
  }
  owner_->in_session([this] { advance(); });
  owner_->resume();
  return true;
}

bool mapped_gets::park() {
  is_polled_ = !jobs_.empty() && !owner_->record().distrust;
  return !is_polled_;
}

void mapped_gets::end_session() noexcept {
  if (std::exchange(is_polled_, false)) {
    owner_->endpoint().loop().stop_polling(*this);
  }
  jobs_ = {};
  unread_ = 0;
}

} // namespace weft::detail
