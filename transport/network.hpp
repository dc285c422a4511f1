#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <weft/address.hpp>

#include "base/bytes.hpp"
#include "transport/reactor.hpp"

namespace weft::detail {

/// A TCP connection. It never blocks: a size of zero means "not now", and its end is an error.
class stream : public interface {
public:
  static constexpr std::size_t max_parts = 264;

  [[nodiscard]] virtual io_handle handle() const noexcept = 0;

  /// At most max_parts, and at least one byte in all.
  [[nodiscard]] virtual result<std::size_t> read(std::span<const mutable_bytes> parts) = 0;
  [[nodiscard]] virtual result<std::size_t> write(std::span<const const_bytes> parts) = 0;

  /// For a stream from dial(): false while that is under way, and its error if it has failed.
  [[nodiscard]] virtual result<bool> is_connected() const { return true; }

  /// Whether the other end has closed, whatever is still unread.
  [[nodiscard]] virtual bool has_hung_up() const noexcept { return false; }

  /// Written, and not yet acknowledged by the other end's kernel.
  [[nodiscard]] virtual std::size_t backlog_bytes() const noexcept { return 0; }

  /// The shortest so far, or zero if that is not known.
  [[nodiscard]] virtual duration round_trip() const { return {}; }

  /// `name` has passed network::check_congestion_control.
  virtual void use_congestion_control(std::string_view /*name*/) {}

  [[nodiscard]] virtual address local() const = 0;
  [[nodiscard]] virtual address remote() const = 0;
};

class listener : public interface {
public:
  [[nodiscard]] virtual io_handle handle() const noexcept = 0;
  [[nodiscard]] virtual address bound() const = 0;

  /// Null if nobody is waiting.
  [[nodiscard]] virtual result<std::unique_ptr<stream>> accept() = 0;

  /// Refuses connections and frees the port, while the handle stays valid. Any thread.
  virtual void stop() noexcept {}
};

/// Shows the other runtimes of this host that this one is alive, for as long as it exists. Any
/// thread.
class presence : public interface {
public:
  /// Whether the runtime with that incarnation shows the same. Empty if that cannot be told.
  [[nodiscard]] virtual std::optional<bool> finds(std::uint64_t incarnation) const noexcept = 0;
};

/// Numeric addresses, best first. Never empty.
using resolution = result<std::vector<address>>;

/// Names and sockets. Any thread.
class network : public interface {
public:
  /// May block.
  [[nodiscard]] virtual resolution resolve(const address& where) = 0;

  /// Never blocks. `done` runs in any thread, possibly inside this call. Names that
  /// `stalled_before` share a few threads, so that they cannot hold up the others.
  virtual void resolve_later(const address& where, bool stalled_before,
                             std::function<void(resolution)> done) = 0;

  [[nodiscard]] virtual result<std::unique_ptr<listener>> listen(const address& numeric) = 0;

  /// Whether this process may use the kernel's algorithm of that name.
  [[nodiscard]] virtual result<> check_congestion_control(std::string_view /*name*/) { return {}; }

  /// Null where the system does not allow it.
  [[nodiscard]] virtual std::unique_ptr<presence> announce(std::uint64_t /*incarnation*/) {
    return nullptr;
  }

  /// The stream turns writable when the dial has ended. A dial that finds nothing listening fails
  /// with the cause `refused`.
  [[nodiscard]] virtual result<std::unique_ptr<stream>> dial(const address& numeric) = 0;
};

} // namespace weft::detail
