#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <memory>
#include <utility>

#include "base/failure.hpp"
#include "memreg/address_space.hpp"

// Owners of verbs objects, and the calls that every kind of queue pair makes.

namespace weft::detail {

/// Owns a verbs object that `Destroy` frees.
template <auto Destroy>
struct verbs_deleter {
  void operator()(auto* object) const noexcept { Destroy(object); }
};

using registration = std::unique_ptr<ibv_mr, verbs_deleter<ibv_dereg_mr>>;

// Not a verbs_deleter, since the function is static and would make the type differ in each file.
struct window_deleter {
  void operator()(ibv_mw* window) const noexcept { ::ibv_dealloc_mw(window); }
};

using memory_window = std::unique_ptr<ibv_mw, window_deleter>;

/// `status` is what a verbs call returned.
[[nodiscard]] inline result<> check_verb(int status, std::string_view call,
                                         errc code = errc::transport_unavailable) {
  return status == 0 ? result<>{} : fail_system(code, call, status);
}

[[nodiscard]] inline ibv_sge element_of(const_bytes range, const ibv_mr& region) noexcept {
  return {address_range::of(range).begin, static_cast<std::uint32_t>(range.size()), region.lkey};
}

struct chained_send {
  ibv_send_wr request;
  std::array<ibv_sge, 2> elements;
};

/// Posts a chain that is not empty with one doorbell, and gives ibv_post_send's status.
[[nodiscard]] inline int post_together(ibv_qp& pair, std::span<chained_send> chain) noexcept {
  ibv_send_wr* next = nullptr;
  for (auto index = chain.size(); index-- != 0;) {
    chain[index].request.sg_list = chain[index].elements.data();
    chain[index].request.next = std::exchange(next, &chain[index].request);
  }
  return ::ibv_post_send(&pair, next, &next);
}

} // namespace weft::detail
