#pragma once

// Asks the kernel how a range of this process is mapped. Both functions give `unmapped_memory`
// unless all of it is mapped and readable.

#include <memory>

#include <weft/error.hpp>

#include "memreg/address_space.hpp"

namespace weft::detail {

/// What holds for every page of a range.
struct memory_traits {
  bool writable = true;
  /// Only this process's own calls can replace the pages. Those of a file or a memfd also go when
  /// anyone truncates it or punches a hole.
  bool private_anonymous = true;
};

/// Before Linux 6.11 it reads /proc/self/maps, and so takes longer the more mappings there are.
[[nodiscard]] result<memory_traits> traits_of(address_range range);

// The cost of these two does not grow with the number of mappings. Before Linux 6.11, in a process
// with more mappings than the range has pages, they get that by faulting the pages in, as a read
// or a write would.

[[nodiscard]] result<> check_readable(address_range range);

/// Fails as check_readable() does.
[[nodiscard]] result<bool> is_writable(address_range range);

/// Checks the spans of a list, and asks the kernel once for each mapping that they lie in.
class span_checker {
public:
  /// With `writes`, the spans have to be writable too.
  explicit span_checker(bool writes);
  span_checker(const span_checker&) = delete;
  span_checker& operator=(const span_checker&) = delete;
  ~span_checker();

  /// `unmapped_memory`, `read_only_memory` or `length_overflow`. An empty span passes.
  [[nodiscard]] result<> check(const_bytes span);

private:
  struct known_mappings;

  std::unique_ptr<known_mappings> known_;
  address_range last_good_;
  bool writes_;
};

} // namespace weft::detail
