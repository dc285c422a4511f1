#include "transport/verbs/device.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include <fmt/core.h>

#include "base/failure.hpp"
#include "memreg/registration_cache.hpp"

namespace weft::detail {
namespace {

struct device_pin final : pin {
  device_pin(std::shared_ptr<device> pinned_on, registration made, unsigned flags) noexcept
      : owner{std::move(pinned_on)}, region{std::move(made)}, access{flags} {}

  std::shared_ptr<device> owner;
  registration region;
  unsigned access;
};

constexpr unsigned remote_flags =
    IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;

// Once the kernel has taken a card away, every destroy fails, and without this leaves its memory
// behind. libibverbs has no other way to ask, and looks only when it is first used. Loading is the
// moment at which a process is least likely to have other threads.
[[gnu::constructor]] void allow_destroying_after_removal() {
  ::setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0); // NOLINT(concurrency-mt-unsafe)
}

} // namespace

std::optional<std::string_view> foreign_protocol_of(const ibv_device& listed) noexcept {
  switch (listed.transport_type) {
    case IBV_TRANSPORT_IB: return std::nullopt; // RoCE too.
    case IBV_TRANSPORT_IWARP: return "iWARP";
    default: return "a protocol of its own, as EFA and usNIC do";
  }
}

unsigned access_flags_of(rights access) noexcept {
  return (includes(access, rights::remote_read) ? unsigned{IBV_ACCESS_REMOTE_READ} : 0U) |
         (includes(access, rights::remote_write) ? unsigned{IBV_ACCESS_REMOTE_WRITE} : 0U);
}

result<std::shared_ptr<device>> device::open(ibv_device* listed, const runtime_options& options) {
  const auto failed = [&](std::string_view call, int number) {
    return fail_system(errc::transport_unavailable,
                       fmt::format("{} on {}", call, ::ibv_get_device_name(listed)), number);
  };
  auto opened = std::make_shared<device>();
  opened->context_.reset(::ibv_open_device(listed));
  if (!opened->context_) {
    return failed("ibv_open_device", errno);
  }
  opened->files_ = {closed_in_children{opened->context()->cmd_fd},
                    closed_in_children{opened->context()->async_fd}};
  if (::fcntl(opened->context()->async_fd, F_SETFL, O_NONBLOCK) != 0) {
    return failed("fcntl", errno);
  }
  if (const int status = ::ibv_query_device(opened->context(), &opened->limits_); status != 0) {
    return failed("ibv_query_device", status);
  }
  for (auto& domain : opened->protection_domains_) {
    domain.reset(::ibv_alloc_pd(opened->context()));
    if (!domain) {
      return failed("ibv_alloc_pd", errno);
    }
  }
  // bnxt_re says that it has windows, and its provider cannot make one.
  opened->windows_work_ = opened->allocate_window() != nullptr;
  opened->options_ = options.rdma;
  opened->window_bytes_ = options.window_bytes;
  opened->numa_node_ = numa_node_of(*listed);
  return opened;
}

result<ibv_qp*> device::create_queue_pair(ibv_qp_init_attr& wanted, protection which) const {
  return create_queue("ibv_create_qp", [&] {
    ibv_qp* made = nullptr;
    // No attribute gives a device's limit, so the only way is to ask for less and less.
    for (const auto inline_bytes : {256U, 96U, 0U}) {
      if (made == nullptr && inline_bytes <= inline_limit_) {
        wanted.cap.max_inline_data = inline_bytes;
        made = ::ibv_create_qp(protection_domain(which), &wanted);
        // Only EINVAL is a verdict on the size, which is then not worth a command again.
        inline_limit_ = made == nullptr && errno == EINVAL && inline_bytes != 0
                            ? inline_bytes - 1
                            : inline_limit_.load();
      }
    }
    return made;
  });
}

std::shared_ptr<const port_state> device::port(std::uint8_t number) const {
  const auto lock = std::scoped_lock{mutex_};
  const auto now = std::chrono::steady_clock::now();
  auto& known = ports_[number];
  // Not every change has an event.
  if (!known.state || now - known.read_at > std::chrono::seconds{1}) {
    known = {std::make_shared<port_state>(port_state::read(*context_, limits_, number, options_)),
             now};
  }
  return known.state;
}

void device::forget_port(std::uint8_t number) {
  const auto lock = std::scoped_lock{mutex_};
  ports_.erase(number);
}

int device::record_with(std::uint8_t number, const gid& peer) const {
  const auto lock = std::scoped_lock{mutex_};
  const auto found = records_.find({number, peer});
  return found != records_.end() ? found->second : 0;
}

void device::note_probe(std::uint8_t number, const gid& peer, bool crossed) {
  constexpr std::size_t max_records = 65536;
  // So that one failure, as of a peer that died, does not undo a success.
  constexpr int trusted = 2;
  const auto lock = std::scoped_lock{mutex_};
  if (records_.size() == max_records) {
    records_.clear();
  }
  auto& record = records_[{number, peer}];
  record = crossed ? trusted : std::max(record - 1, -(1 << 20));
}

int device::next_completion_vector() noexcept {
  return static_cast<int>(completion_queues_++ %
                          static_cast<unsigned>(std::max(context_->num_comp_vectors, 1)));
}

std::string device::port_name(std::uint8_t port) const {
  return fmt::format("{}:{}", ::ibv_get_device_name(context_->device), port);
}

failure device::pinning_failure(std::string_view call, std::string_view wanted, int number) {
  // The kernel says EPERM if the limit is zero.
  if (const auto limit = memlock_limit(); limit && number == (limit == 0U ? EPERM : ENOMEM)) {
    return fail(errc::memlock_limit,
                fmt::format("{} cannot pin {} within the memlock limit of {}; raise it "
                            "with `ulimit -l` or systemd's LimitMEMLOCK",
                            call, wanted, *limit));
  }
  return fail_system(errc::transport_unavailable, fmt::format("{} for {}", call, wanted), number);
}

result<registration> device::try_register(address_range range, unsigned access,
                                          protection which) const {
  if (gone_) {
    return fail(errc::link_lost, "the RDMA device has been removed");
  }
  // This form of the call drops optional flags that the kernel or the card lacks.
  auto region = registration{::ibv_reg_mr_iova2(protection_domain(which), range.data(),
                                                range.size(), range.begin, access)};
  if (region) {
    return region;
  }
  const int number = errno;
  // The first is for the shared pages of a file, and the second for DAX.
  if (number == EFAULT || number == EOPNOTSUPP) {
    return fail_system(errc::unsupported, fmt::format("ibv_reg_mr of {} bytes", range.size()),
                       number);
  }
  return pinning_failure("ibv_reg_mr", fmt::format("{} more bytes", range.size()), number);
}

result<registration> device::register_memory(const_bytes range, unsigned access,
                                             protection which) const {
  return registration_cache::making_room(
      [&] { return try_register(address_range::of(range), access, which); });
}

result<std::unique_ptr<pin>> device::make_pin(address_range range, unsigned access) {
  // The kernel pins for writing if windows may be bound, so read-only memory can have none.
  const bool binds = has_windows() && (access & IBV_ACCESS_LOCAL_WRITE) != 0;
  return try_register(range, access | (binds ? unsigned{IBV_ACCESS_MW_BIND} : 0U),
                      protection::shared)
      .map([&](registration made) -> std::unique_ptr<pin> {
        return std::make_unique<device_pin>(shared_from_this(), std::move(made), access);
      });
}

result<std::unique_ptr<pin>> device::pin_memory(address_range range, bool writable) {
  return make_pin(range, (writable ? unsigned{IBV_ACCESS_LOCAL_WRITE} : 0U) | relaxed_ordering());
}

result<std::unique_ptr<pin>> device::pin_region(address_range range, bool writable, rights access) {
  // Never relaxed: a grant may let a peer put there, and a message must not pass that put.
  auto flags = writable ? unsigned{IBV_ACCESS_LOCAL_WRITE} : 0U;
  if (!writable || !can_bind(range.size())) {
    const bool has_atomics =
        includes(access, rights::nic_atomic) && limits_.atomic_cap != IBV_ATOMIC_NONE;
    flags |= access_flags_of(access) | (has_atomics ? unsigned{IBV_ACCESS_REMOTE_ATOMIC} : 0U);
  }
  return make_pin(range, flags);
}

unsigned device::remote_access_of(const pin& pinned) noexcept {
  return static_cast<const device_pin&>(pinned).access & remote_flags;
}

bool device::can_bind(std::size_t size) const noexcept {
  return has_windows() && size <= std::size_t{1} << 31U; // mlx5's limit, which no attribute gives.
}

ibv_mr& device::region_of(const pin& pinned) noexcept {
  return *static_cast<const device_pin&>(pinned).region;
}

bool device::has_windows() const noexcept {
  const auto flags = limits_.device_cap_flags;
  return (flags & (IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B)) != 0 &&
         windows_work_;
}

memory_window device::allocate_window() const noexcept {
  return memory_window{::ibv_alloc_mw(protection_domain(), IBV_MW_TYPE_2)};
}

} // namespace weft::detail
