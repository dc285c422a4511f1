// Joins libfabric's C objects, which are structs of function pointers, to C++ classes.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <new>
#include <utility>

#include <rdma/fabric.h>

#include "errors.hpp"

namespace weft::libfabric {

/// Whatever a program holds a `fid` of. It lives until fi_close.
class object {
public:
  object() noexcept = default;
  object(const object&) = delete;
  object& operator=(const object&) = delete;
  virtual ~object() = default;

  virtual int bind(object& /*other*/, std::uint64_t /*flags*/) { return -FI_ENOSYS; }
  virtual int control(int /*command*/, void* /*argument*/) { return -FI_ENOSYS; }

  /// The operations that every `fid` has.
  [[nodiscard]] static fi_ops* base_ops() noexcept;

  /// Null if `handle` is another provider's.
  [[nodiscard]] static object* behind(const fid* handle) noexcept;

  /// While there are any, fi_close says -FI_EBUSY.
  std::atomic<std::size_t> users{0};
};

/// The struct that a program sees, such as `fid_cq`, behind a pointer to the object that owns it.
template <class Fid>
struct facade {
  facade(object& whole, std::size_t kind, void* context) noexcept : owner{&whole} {
    seen.fid = {kind, context, object::base_ops()};
  }

  object* owner;
  Fid seen{};
};

/// The object whose facade shows `seen`.
template <class Object>
[[nodiscard]] Object& owner_of(const void* seen) noexcept {
  static_assert(offsetof(facade<fid_fabric>, seen) == sizeof(void*));
  return static_cast<Object&>(**(static_cast<object* const*>(seen) - 1));
}

/// Keeps another object from being closed.
template <class Object>
class use {
public:
  use() noexcept = default;
  explicit use(Object& used) noexcept : used_{&used} { ++used.users; }

  [[nodiscard]] Object* get() const noexcept { return used_.get(); }
  Object* operator->() const noexcept { return used_.get(); }
  Object& operator*() const noexcept { return *used_; }
  explicit operator bool() const noexcept { return used_ != nullptr; }

private:
  struct release {
    void operator()(Object* used) const noexcept { --used->users; }
  };

  std::unique_ptr<Object, release> used_;
};

/// Runs `work`, and turns an exception into an error code, since the caller is C.
template <class Work>
auto guarded(const Work& work) noexcept -> decltype(work()) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return -FI_ENOMEM;
  } catch (const std::exception& thrown) {
    tell_user(thrown.what());
    return -FI_EOTHER;
  }
}

/// Each of these converts to any function pointer of a table of operations.
template <auto Function>
struct entry_point_for {
  template <class Result, class... Arguments>
  using pointer = Result (*)(Arguments...);

  template <class Result, class... Arguments>
  constexpr operator pointer<Result, Arguments...>() const noexcept {
    return [](Arguments... arguments) {
      return guarded([&] { return static_cast<Result>(Function(arguments...)); });
    };
  }
};

/// Calls a free function.
template <auto Function>
inline constexpr auto entry_point = entry_point_for<Function>{};

/// Calls a member function of the object that the first argument names, with the others.
template <class Object, auto Member>
inline constexpr auto method = entry_point<[](const void* self, auto... arguments) {
  return (owner_of<Object>(self).*Member)(arguments...);
}>;

inline constexpr auto unsupported = entry_point<[](auto... /*any*/) { return -FI_ENOSYS; }>;

} // namespace weft::libfabric
