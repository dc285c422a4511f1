#pragma once

#include <cstdint>
#include <utility>

#include <rdma/fi_eq.h>

#include "domain.hpp"
#include "waitable.hpp"

namespace weft::libfabric {

/// fi_cntr(3).
class counter final : public waitable {
public:
  [[nodiscard]] static int open(fid_domain* parent, fi_cntr_attr* attr, fid_cntr** opened,
                                void* context);

  counter(domain& parent, fi_wait_obj kind, void* context);

  [[nodiscard]] const domain& parent() const noexcept { return *domain_; }

  void count(bool succeeded) { succeeded ? add<&values::successes>(1) : add<&values::errors>(1); }

private:
  struct values {
    friend bool operator==(const values&, const values&) = default;

    std::uint64_t successes = 0;
    std::uint64_t errors = 0;
  };

  template <std::uint64_t values::*Value>
  std::uint64_t read();

  template <std::uint64_t values::*Value>
  int add(std::uint64_t amount) {
    const auto lock = std::scoped_lock{mutex};
    now_.*Value += amount;
    wake_waiters();
    return 0;
  }

  template <std::uint64_t values::*Value>
  int set(std::uint64_t value);

  int wait_for(std::uint64_t threshold, int timeout_ms);
  bool has_news() override { return std::exchange(at_last_try_, now_) != now_; }

  facade<fid_cntr> facade_;
  use<domain> domain_;

  // Under the mutex.
  values now_;
  values at_last_try_;            ///< Of fi_trywait.
  std::uint64_t errors_told_ = 0; ///< By fi_cntr_readerr or fi_cntr_wait.
};

} // namespace weft::libfabric
