#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <string>

#include "base/time.hpp"

namespace weft::detail {

/// Bounds the dials that a shard has under way to each address, so that a crowd of sessions waits
/// here, at no cost, and not in the peer's backlog, where it would time out.
///
/// The window follows the peer. It starts at 8, grows by one with each dial that is welcomed within
/// a fifth of the handshake's time-out, and shrinks by one with each that takes longer. A dial that
/// fails quickly changes nothing. Resumptions go first. Shard thread only.
class dial_window {
public:
  static constexpr std::size_t min_dials = 4;
  static constexpr std::size_t first_dials = 8;
  static constexpr std::size_t max_dials = 256;

  class place;

  struct destination {
    std::size_t window = first_dials;
    std::size_t under_way = 0;
    std::optional<time_point> line_moved_at{};
    std::list<place*> resuming{};
    std::list<place*> fresh{};
  };

  /// A dial's place, in line or in the window. Destroying it makes way for the next.
  class place {
  public:
    /// If it is not admitted at once, `admitted` is called when it is. That must only take note.
    place(dial_window& owner, const std::string& address, bool resuming,
          std::function<void()> admitted);
    place(const place&) = delete;
    place& operator=(const place&) = delete;
    ~place();

    [[nodiscard]] bool is_admitted() const noexcept { return line_ == nullptr; }

    /// Tells how the dial went, once.
    void report(time_point now, duration taken, bool welcomed) const noexcept;

  private:
    dial_window* owner_;
    std::map<std::string, destination>::iterator peer_;
    std::list<place*>* line_ = nullptr;
    std::list<place*>::iterator position_;
    std::function<void()> admitted_;
  };

  explicit dial_window(duration handshake_timeout) noexcept : quick_{handshake_timeout / 5} {}

  /// When the peer at `address` last welcomed a dial that others were waiting behind, if any dial
  /// to it is left.
  [[nodiscard]] std::optional<time_point> line_moved_at(const std::string& address) const;

private:
  duration quick_;
  std::map<std::string, destination> destinations_; ///< Those with a place.
};

} // namespace weft::detail
