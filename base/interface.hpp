#pragma once

namespace weft::detail {

/// Base of classes that are used through a pointer or reference, and so never move.
class interface {
public:
  interface() = default;
  interface(const interface&) = delete;
  interface& operator=(const interface&) = delete;
  virtual ~interface() = default;
};

} // namespace weft::detail
