#pragma once

#include <memory>

#include "base/interface.hpp"
#include "memreg/userfault.hpp"

namespace weft::detail {

/// Keeps the pages of all watches registered with a userfaultfd, and no others for long.
///
/// Each registered stretch can split a mapping in three, and a process has a limited number of
/// mappings. So ranges that touch become one stretch, and the stretches take at most a quarter of
/// that limit. Any thread but the one that reads the events, since it allocates.
class coverage : public interface {
public:
  [[nodiscard]] virtual result<> add(address_range pages) = 0;
  virtual void remove(address_range pages) = 0;

  /// Whether an event that has not been read yet can be about these pages.
  [[nodiscard]] virtual bool may_have_event(address_range pages) = 0;
};

[[nodiscard]] std::unique_ptr<coverage> make_coverage(const userfault& kernel);

} // namespace weft::detail
