#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <rdma/fi_domain.h>

#include "domain.hpp"

namespace weft::libfabric {

/// fi_av(3). A map is a table too. Inserting an address sends nothing: the first operation on it
/// dials.
class address_vector final : public object {
public:
  /// Hears of each change, under the mutex.
  class watcher {
  public:
    virtual void handle_insert(const std::string& name) = 0;
    virtual void handle_remove(const std::string& name) = 0;

  protected:
    ~watcher() = default;
  };

  [[nodiscard]] static int open(fid_domain* parent, fi_av_attr* attr, fid_av** opened,
                                void* context);

  address_vector(domain& parent, void* context) noexcept;

  [[nodiscard]] const domain& parent() const noexcept { return *domain_; }

  // Under the mutex.

  [[nodiscard]] const socket_address* find(fi_addr_t index) const noexcept {
    return index < addresses_.size() && addresses_[index] ? &*addresses_[index] : nullptr;
  }

  /// The lowest index of that socket_address::text(), or FI_ADDR_NOTAVAIL.
  [[nodiscard]] fi_addr_t index_of(const std::string& name) const;

  /// Also guards the peer_table of each endpoint that is bound here.
  std::mutex mutex;
  std::set<watcher*> watchers;

private:
  int insert(const void* addresses, std::size_t count, fi_addr_t* indexes, std::uint64_t flags,
             void* context);
  int insert_service(const char* node, const char* service, fi_addr_t* index, std::uint64_t flags,
                     void* context);
  int remove(fi_addr_t* indexes, std::size_t count, std::uint64_t flags);
  int look_up(fi_addr_t index, void* address, std::size_t* size);
  const char* format(const void* address, char* buffer, std::size_t* size) const noexcept;

  /// Gives 0 or a positive error code. Under the mutex.
  [[nodiscard]] int check(const std::optional<socket_address>& address);
  [[nodiscard]] fi_addr_t add(const socket_address& address);

  facade<fid_av> facade_;
  use<domain> domain_;
  std::vector<std::optional<socket_address>> addresses_;
  std::set<fi_addr_t> gaps_;
  std::set<std::pair<std::string, fi_addr_t>> indexes_;
  bool has_told_user_ = false;
};

} // namespace weft::libfabric
