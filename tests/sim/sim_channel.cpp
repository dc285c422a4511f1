#include "sim/sim_channel.hpp"
#include "base/exhaustion.hpp"

#include "base/failure.hpp"

namespace weft::sim {

using namespace detail;

namespace {

class sim_channel final : public datagram_channel, io_watcher {
public:
  sim_channel(world& home, node_index node, role side, reactor& events)
      : world_{&home}, node_{node}, events_{&events} {
    if (side == role::dialler) {
      std::tie(wire_, ticket_) = home.open_fabric(node);
    }
  }

  [[nodiscard]] std::string describe() const override { return std::to_string(ticket_); }
  [[nodiscard]] std::size_t max_bytes() const noexcept override { return 4096; }
  bool can_send() override { return true; }

  result<> join(std::string_view description) override {
    if (!wire_) {
      wire_ = world_->claim(std::stoull(std::string{description}), node_);
    }
    return wire_ ? result<>{} : fail(errc::link_lost, "the dialler has gone");
  }

  void report_to(io_watcher* listener) noexcept override {
    const auto outside = detail::host_section{};
    listener_ = listener;
    watch_ = {};
    if (listener != nullptr) {
      watch_ = {*events_, wire_->handle(), *this};
    }
  }

  void send(datagram_header header, const_bytes payload) override {
    const auto outside = detail::host_section{};
    auto whole = datagram(sizeof header + payload.size());
    copy_bytes(copy_bytes(whole.data(), bytes_of(header)), payload);
    if (befalls("datagram lost")) {
      return;
    }
    if (befalls("datagram repeated")) {
      late_.emplace(sent_ + world_->below(8), whole);
    }
    late_.emplace(befalls("datagram overtaken") ? sent_ + 1 + world_->below(8) : sent_, whole);
    while (!late_.empty() && late_.begin()->first <= sent_) {
      transmit(late_.extract(late_.begin()).mapped());
    }
    ++sent_;
  }

  result<> post() override {
    const auto outside = detail::host_section{};
    if (!unsent_.empty()) { // A broken fabric takes datagrams without a word.
      const auto taken = wire_->write(std::array{const_bytes{unsent_}}).value_or(unsent_.size());
      unsent_.erase(unsent_.begin(), unsent_.begin() + static_cast<std::ptrdiff_t>(taken));
    }
    return {};
  }

  std::optional<const_bytes> receive() override {
    const auto outside = detail::host_section{};
    const auto waiting = const_bytes{input_}.subspan(read_);
    if (waiting.size() < sizeof(datagram_header)) {
      return std::nullopt;
    }
    const auto size = sizeof(datagram_header) + load<datagram_header>(waiting.data()).size;
    if (waiting.size() < size) {
      return std::nullopt;
    }
    read_ += size;
    return waiting.first(size);
  }

private:
  using datagram = std::vector<std::byte>;

  bool befalls(const char* what) {
    const bool does = world_->spoils_datagrams() && world_->one_in(10);
    world_->count(what, does ? 1 : 0);
    return does;
  }

  /// It is dropped if the fabric is full.
  void transmit(const datagram& whole) {
    std::ignore = post();
    if (unsent_.empty()) {
      unsent_ = whole;
    }
  }

  void on_ready() override {
    input_.erase(input_.begin(), input_.begin() + static_cast<std::ptrdiff_t>(read_));
    read_ = 0;
    std::array<std::byte, 16384> more; // NOLINT(*-member-init): the read fills what is used.
    const auto size = wire_->read(std::array{mutable_bytes{more}});
    if (!size) {
      watch_ = {};
      return;
    }
    input_.insert(input_.end(), more.begin(), more.begin() + static_cast<std::ptrdiff_t>(*size));
    listener_->on_ready();
  }

  world* world_;
  node_index node_;
  reactor* events_;
  std::unique_ptr<stream> wire_;
  std::uint64_t ticket_ = 0;
  io_watcher* listener_ = nullptr;
  std::size_t sent_ = 0;
  std::multimap<std::size_t, datagram> late_; ///< By the send that they follow.
  datagram unsent_;
  datagram input_;
  std::size_t read_ = 0;
  io_watch watch_;
};

} // namespace

std::unique_ptr<datagram_channel> make_channel(world& home, node_index node, role side,
                                               reactor& events) {
  return std::make_unique<sim_channel>(home, node, side, events);
}

} // namespace weft::sim
