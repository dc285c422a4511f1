#pragma once

namespace weft::detail {

[[noreturn]] void invariant_failed(const char* condition, const char* file, int line) noexcept;

} // namespace weft::detail

/// States an invariant of weft's own. It is checked if WEFT_CHECK_INVARIANTS is on, as it is for
/// the tests. Nothing that a peer or the host does may be able to break one.
#ifdef WEFT_CHECK_INVARIANTS
#define WEFT_ASSERT(condition) \
  ((condition) ? void() : ::weft::detail::invariant_failed(#condition, __FILE__, __LINE__))
#else
#define WEFT_ASSERT(condition) static_cast<void>(false && (condition))
#endif
