#include "sim/world.hpp"
#include <poll.h>

#include "base/exhaustion.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "transport/protocol/handshake.hpp"

namespace weft::sim {

using namespace std::chrono_literals;
using detail::fail;
using detail::never;

/// One direction of a connection.
struct pipe {
  struct segment {
    time_point arrives_at;
    std::string bytes;
    std::size_t taken = 0;
  };

  std::deque<segment> segments;
  std::size_t queued = 0;
  time_point stalled_until;
  bool ended = false; ///< The reader gets an end after the data, and nothing more is carried.
  bool reset = false; ///< The reader's socket has failed.
  bool swallows = false;
};

/// End 0 dialled. Each pipe has the index of its sender.
struct connection {
  wire which = wire::ip;
  std::array<node_index, 2> nodes{};
  std::array<pipe, 2> pipes{};
  std::array<bool, 2> closed{};
  std::size_t capacity = 0;
  duration latency{};
  std::size_t writes = 0;
  std::vector<std::string> dialler_said{};
};

namespace {

constexpr auto fault_names = std::array{"cut", "cut at one end", "stall", "half-close"};

// A socket takes this much in one piece, as a real one does a handshake message.
constexpr std::size_t whole_write_bytes = 4096;

void lose_contents(pipe& direction) {
  direction.segments.clear();
  direction.queued = 0;
  direction.swallows = true;
}

void reset_end(connection& link, std::size_t end) {
  lose_contents(link.pipes.at(1 - end));
  link.pipes.at(1 - end).reset = true;
}

} // namespace

address address_of(node_index node) {
  return {"127.0.0.1", static_cast<std::uint16_t>(node + 1)};
}

class world::socket final : public detail::stream {
public:
  socket(world& home, std::shared_ptr<connection> link, std::size_t end)
      : world_{&home}, link_{std::move(link)}, end_{end}, handle_{home.next_handle_++} {
    home.handles_[handle_] = [this](detail::interest events) {
      return readable() || (events != detail::interest::read && room() >= whole_write_bytes);
    };
  }

  ~socket() override {
    world_->handles_.erase(handle_);
    link_->closed.at(end_) = true;
    out().ended = out().ended || !out().swallows;
  }

  [[nodiscard]] io_handle handle() const noexcept override { return handle_; }
  [[nodiscard]] duration round_trip() const override { return 2 * link_->latency; }
  [[nodiscard]] address local() const override { return address_of(link_->nodes.at(end_)); }
  [[nodiscard]] address remote() const override { return address_of(link_->nodes.at(1 - end_)); }

  result<std::size_t> read(std::span<const detail::mutable_bytes> parts) override {
    const auto outside = detail::host_section{};
    if (!readable()) {
      return 0;
    }
    if (in().segments.empty()) {
      return fail(errc::link_lost, in().reset ? "connection reset" : "connection closed");
    }
    auto budget = in().queued;
    if (world_->one_in(4)) {
      budget = 1 + world_->below(world_->one_in(2) ? std::min<std::size_t>(budget, 24) : budget);
      world_->count("split read");
    }
    std::size_t total = 0;
    for (auto part : parts) {
      while (!part.empty() && total < budget && has_arrived()) {
        auto& front = in().segments.front();
        const auto size = front.bytes.copy(reinterpret_cast<char*>(part.data()),
                                           std::min(part.size(), budget - total), front.taken);
        part = part.subspan(size);
        total += size;
        front.taken += size;
        if (front.taken == front.bytes.size()) {
          in().segments.pop_front();
        }
      }
    }
    in().queued -= total;
    return total;
  }

  result<std::size_t> write(std::span<const detail::const_bytes> parts) override {
    const auto outside = detail::host_section{};
    if (link_->closed.at(1 - end_) && !in().swallows && world_->one_in(2)) {
      reset_end(*link_, end_); // Writing to a closed socket can cost what is still unread.
    }
    if (in().reset) {
      return fail(errc::link_lost, "connection reset");
    }
    auto bytes = std::string{};
    for (const auto part : parts) {
      bytes.append(reinterpret_cast<const char*>(part.data()),
                   std::min(part.size(), room() - bytes.size()));
    }
    const auto size = bytes.size();
    if (size == 0) {
      return 0;
    }
    world_->note_write(*link_, end_, bytes);
    if (!out().swallows) {
      out().queued += size;
      out().segments.push_back({world_->now_ + link_->latency, std::move(bytes)});
    }
    return size;
  }

private:
  [[nodiscard]] pipe& in() const { return link_->pipes.at(1 - end_); }
  [[nodiscard]] pipe& out() const { return link_->pipes.at(end_); }
  [[nodiscard]] std::size_t room() const { return link_->capacity - out().queued; }

  [[nodiscard]] bool has_arrived() const {
    return !in().segments.empty() && in().segments.front().arrives_at <= world_->now_;
  }

  [[nodiscard]] bool readable() const {
    return in().reset || ((has_arrived() || (in().ended && in().segments.empty())) &&
                          world_->blocked_until(*link_, 1 - end_) <= world_->now_);
  }

  world* world_;
  std::shared_ptr<connection> link_;
  std::size_t end_;
  io_handle handle_;
};

class world::door final : public detail::listener {
public:
  door(world& home, node_index node) : world_{&home}, node_{node}, handle_{home.next_handle_++} {
    home.doors_[node] = this;
    home.handles_[handle_] = [this](detail::interest /*events*/) { return !backlog.empty(); };
  }

  ~door() override {
    world_->doors_.erase(node_);
    world_->handles_.erase(handle_);
  }

  [[nodiscard]] io_handle handle() const noexcept override { return handle_; }
  [[nodiscard]] address bound() const override { return address_of(node_); }

  result<std::unique_ptr<detail::stream>> accept() override {
    if (backlog.empty()) {
      return nullptr;
    }
    if (world_->fails("accept")) {
      return fail(errc::system_error, "accept: too many open files");
    }
    auto first = std::move(backlog.front());
    backlog.pop_front();
    return first;
  }

  std::deque<std::unique_ptr<detail::stream>> backlog;

private:
  world* world_;
  node_index node_;
  io_handle handle_;
};

duration world::some_time(duration longest) {
  return duration{1 + static_cast<duration::rep>(
                          below(static_cast<std::size_t>(longest.count()) >> below(12)))};
}

time_point world::blocked_until(const connection& link, std::size_t sender) const {
  const auto wall =
      partitions_.find({link.which, link.nodes.at(sender), link.nodes.at(1 - sender)});
  return std::max(link.pipes.at(sender).stalled_until,
                  wall == partitions_.end() ? time_point{} : wall->second);
}

time_point world::next_arrival() const {
  auto next = never;
  for (const auto& known : connections_) {
    const auto link = known.lock();
    for (std::size_t sender = 0; link && sender < 2; ++sender) {
      const auto& segments = link->pipes.at(sender).segments;
      const auto at = std::max(segments.empty() ? now_ : segments.front().arrives_at,
                               blocked_until(*link, sender));
      next = at > now_ ? std::min(next, at) : next;
    }
  }
  return next;
}

bool world::is_ready(io_handle handle, detail::interest events) const {
  if (auto real = pollfd{static_cast<int>(handle), POLLIN, 0}; real.fd < first_handle) {
    return ::poll(&real, 1, 0) > 0;
  }
  return handles_.at(handle)(events);
}

std::shared_ptr<connection> world::connect(wire which, node_index from, node_index to) {
  auto link = std::make_shared<connection>(connection{.which = which, .nodes = {from, to}});
  link->capacity = std::size_t{16384} << below(6);
  link->latency = some_time(which == wire::ip ? 4ms : 200us);
  std::erase_if(connections_, [](const auto& known) { return known.expired(); });
  connections_.push_back(link);
  return link;
}

std::unique_ptr<detail::listener> world::listen(node_index node) {
  return std::make_unique<door>(*this, node);
}

std::unique_ptr<detail::stream> world::dial(node_index from, node_index to) {
  const auto link = connect(wire::ip, from, to);
  if (doors_.contains(to) && !unplugged_.contains(from) && !unplugged_.contains(to)) {
    doors_.at(to)->backlog.push_back(std::make_unique<socket>(*this, link, 1));
  } else {
    reset_end(*link, 0);
  }
  return std::make_unique<socket>(*this, link, 0);
}

std::pair<std::unique_ptr<detail::stream>, std::uint64_t> world::open_fabric(node_index from) {
  const auto link = connect(wire::fabric, from, from);
  const auto ticket = random();
  unclaimed_[ticket] = link;
  return {std::make_unique<socket>(*this, link, 0), ticket};
}

std::unique_ptr<detail::stream> world::claim(std::uint64_t ticket, node_index to) {
  const auto link = std::exchange(unclaimed_[ticket], {}).lock();
  if (!link) {
    return nullptr;
  }
  link->nodes[1] = to;
  return std::make_unique<socket>(*this, link, 1);
}

void world::note_write(connection& link, std::size_t sender, const std::string& bytes) {
  if (link.which != wire::ip) {
    return;
  }
  if (const auto trap = traps_.extract(link.writes++)) {
    count("trap at handshake step " + std::to_string(trap.key()));
    hurt(link, trap.mapped());
  }
  if (sender == 0 && bytes.starts_with("weft") && link.writes <= 2 * handshake_steps) {
    link.dialler_said.push_back(bytes);
    if (bytes == detail::handshake::encode(detail::handshake::commit{})) {
      recordings_.push_back({link.nodes[0], link.nodes[1], std::move(link.dialler_said)});
    }
  }
}

bool world::fails(const std::string& step) {
  if (failing_steps_ == 0 || !one_in(3)) {
    return false;
  }
  --failing_steps_;
  count("failed set-up step: " + step);
  return true;
}

void world::hurt(connection& link, pipe_fault fault) {
  const auto end = below(2);
  switch (fault) {
    case pipe_fault::cut:
      reset_end(link, 0);
      reset_end(link, 1);
      break;
    case pipe_fault::cut_one_end: // The other end is left to find out by silence.
      reset_end(link, end);
      lose_contents(link.pipes.at(end));
      break;
    case pipe_fault::stall: link.pipes.at(end).stalled_until = now_ + some_time(4s); break;
    case pipe_fault::half_close:
      link.pipes.at(end).ended = link.pipes.at(end).swallows = true;
      break;
  }
  count(fault_names.at(static_cast<std::size_t>(fault)));
}

void world::hurt_a_connection(pipe_fault fault) {
  auto open = std::vector<std::shared_ptr<connection>>{};
  for (const auto& known : connections_) {
    if (auto link = known.lock(); link && !link->closed[0] && !link->closed[1]) {
      open.push_back(std::move(link));
    }
  }
  // Half the time, one that has data in flight, where a fault has the most to break.
  const auto busy = std::stable_partition(open.begin(), open.end(), [](const auto& link) {
    return link->pipes[0].queued + link->pipes[1].queued != 0;
  });
  if (!open.empty()) {
    const auto busy_count = static_cast<std::size_t>(busy - open.begin());
    hurt(*open[below(busy_count != 0 && one_in(2) ? busy_count : open.size())], fault);
  }
}

void world::partition(wire which, node_index from, node_index to, duration length) {
  partitions_[{which, from, to}] = now_ + length;
}

void world::replay_a_handshake() {
  if (recordings_.empty()) {
    return;
  }
  const auto old = recordings_[below(recordings_.size())];
  if (!doors_.contains(old.to) || unplugged_.contains(old.to)) {
    return;
  }
  const auto link = connect(wire::ip, old.from, old.to);
  auto at = now_;
  for (const auto& message : old.messages) {
    link->pipes[0].segments.push_back({at += 1ms, message});
    link->pipes[0].queued += message.size();
  }
  doors_.at(old.to)->backlog.push_back(std::make_unique<socket>(*this, link, 1));
  count("replayed handshake");
}

void world::pull_the_plug(node_index node, bool silently) {
  unplugged_.insert(node);
  for (const auto& known : connections_) {
    const auto link = known.lock();
    if (!link || std::ranges::count(link->nodes, node) == 0) {
      continue;
    }
    for (std::size_t end = 0; end < 2; ++end) {
      lose_contents(link->pipes.at(end));
      if (!silently) {
        reset_end(*link, end);
      }
    }
  }
}

void world::heal() {
  partitions_.clear();
  traps_.clear();
  spoils_datagrams_ = false;
  failing_steps_ = 0;
  for (const auto& known : connections_) {
    if (const auto link = known.lock()) {
      link->pipes[0].stalled_until = link->pipes[1].stalled_until = {};
    }
  }
}

} // namespace weft::sim
