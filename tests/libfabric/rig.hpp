// Programs of libfabric's, in this process, with the provider loaded as any program loads it.
#pragma once

#include <netinet/in.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <boost/test/unit_test.hpp>

#include "support/environment.hpp"
#include "support/pattern.hpp"
#include "support/waiting.hpp"

namespace weft::test {

inline constexpr std::uint32_t tested_api = FI_VERSION(1, 17);

/// Fails the test unless the call gave 0.
void ok(ssize_t status, place where = place::current());

/// Sets a WEFT_CFG_* or FI_* variable for a scope.
class variable_setting {
public:
  variable_setting(const char* name, const std::string& value);
  variable_setting(const variable_setting&) = delete;
  variable_setting& operator=(const variable_setting&) = delete;
  ~variable_setting();

private:
  const char* name_;
};

using info_list = std::unique_ptr<fi_info, void (*)(fi_info*)>;

/// Hints that name only the provider, and allow any mode of memory registration.
[[nodiscard]] info_list plain_hints();

/// Null if the provider has no answer.
[[nodiscard]] info_list ask(const fi_info& hints, const char* node = nullptr,
                            const char* service = nullptr, std::uint64_t flags = 0);

struct closer {
  void operator()(auto* object) const { BOOST_CHECK_EQUAL(fi_close(&object->fid), 0); }
};

template <class Fid>
using owned = std::unique_ptr<Fid, closer>;

/// Gives what `open` stores through its argument.
template <class Fid, class Open>
[[nodiscard]] owned<Fid> opened(const Open& open, place where = place::current()) {
  Fid* made = nullptr;
  ok(open(&made), where);
  return owned<Fid>{made};
}

/// A context that is only a number.
[[nodiscard]] inline void* mark(std::uintptr_t number) {
  return reinterpret_cast<void*>(number); // NOLINT(performance-no-int-to-ptr)
}

struct fabric_setup {
  std::function<void(fi_info&)> adjust_hints{};
  fi_cq_format format = FI_CQ_FORMAT_TAGGED;
  fi_wait_obj wait = FI_WAIT_NONE;
  std::uint64_t bind_flags = 0;
  fi_av_type addresses = FI_AV_TABLE;
  bool counts = false;
};

struct read_entry : fi_cq_tagged_entry {
  fi_addr_t source;
};

/// One enabled endpoint, with a queue for each direction. With `counts`, one counter has all its
/// transmit operations, and one its receives.
struct fabric_node {
  explicit fabric_node(const fabric_setup& setup = {});

  [[nodiscard]] owned<fid_ep> open_endpoint() const;
  [[nodiscard]] static sockaddr_in name_of(fid_ep* named);
  [[nodiscard]] fi_addr_t insert(const sockaddr_in& name) const;
  [[nodiscard]] fi_addr_t insert(const fabric_node& other) const {
    return insert(name_of(other.ep()));
  }
  [[nodiscard]] fid_ep* ep() const { return own.get(); }

  [[nodiscard]] owned<fid_mr> expose(std::span<std::byte> bytes, std::uint64_t key,
                                     std::uint64_t access = FI_REMOTE_READ | FI_REMOTE_WRITE) const;

  // Each waits for the queue's next entry, which has to be of that kind.
  read_entry sent(place where = place::current()) const;     // NOLINT(modernize-use-nodiscard)
  read_entry received(place where = place::current()) const; // NOLINT(modernize-use-nodiscard)
  [[nodiscard]] static fi_cq_err_entry failure_in(const owned<fid_cq>& queue,
                                                  place where = place::current());
  [[nodiscard]] static bool is_empty(const owned<fid_cq>& queue);

  std::uint64_t bind_flags;
  info_list info;
  owned<fid_fabric> fabric;
  owned<fid_domain> domain;
  owned<fid_av> addresses;
  owned<fid_cq> transmits;
  owned<fid_cq> receives;
  owned<fid_cntr> transmit_count;
  owned<fid_cntr> receive_count;
  owned<fid_ep> own;
};

/// Each has the other's address. No operation has dialled yet.
struct fabric_pair {
  explicit fabric_pair(const fabric_setup& setup = {}) : near{setup}, far{setup} {}

  /// Returns once the message is with `far`, matched or not.
  void deliver_tagged(std::span<const std::byte> bytes, std::uint64_t tag) const;

  fabric_node near;
  fabric_node far;
  fi_addr_t to_far = near.insert(far);
  fi_addr_t to_near = far.insert(near);
};

/// Calls again while the call says -FI_EAGAIN.
template <class Call>
void patiently(const Call& call, place where = place::current()) {
  ssize_t status = 0;
  eventually([&] { return (status = call()) != -FI_EAGAIN; }, where);
  ok(status, where);
}

[[nodiscard]] inline iovec iov_over(std::span<const std::byte> bytes) {
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

/// `bytes` as `count` buffers of uneven sizes, in the reverse order of their addresses.
[[nodiscard]] std::vector<iovec> backwards(std::span<const std::byte> bytes, std::size_t count);

/// The bytes of `parts`, one after the other.
[[nodiscard]] byte_vector joined(std::span<const iovec> parts);

} // namespace weft::test
