#pragma once

#include <chrono>
#include <memory>

#include "node.hpp"

namespace weft::python {

/// Python's end of an inbox, for one thread or one event loop.
class reader {
public:
  reader(shared_node owner, std::shared_ptr<inbox> items) noexcept
      : owner_{std::move(owner)}, items_{std::move(items)} {}

  /// The oldest item as a Python object, or None.
  [[nodiscard]] py::object take() const;

  /// For a thread. Blocks until there is an item, and gives false if there will be none.
  [[nodiscard]] bool wait() const;

  /// For an event loop, which calls it in each pass after something was started or has arrived. It
  /// turns the shard for a moment. False once the shard has been idle for `spin`: weft's thread
  /// then takes over, and the descriptor tells of the next item.
  [[nodiscard]] bool spin();
  /// Starts the time that spin() counts.
  void expect_work() noexcept { worked_at_ = clock::now(); }

  [[nodiscard]] int descriptor() const;
  [[nodiscard]] const std::shared_ptr<inbox>& items() const noexcept { return items_; }

private:
  using clock = std::chrono::steady_clock;

  shared_node owner_;
  std::shared_ptr<inbox> items_;
  clock::time_point worked_at_;
  bool is_spinning_ = false;
  bool shares_core_ = false; ///< The last offer of it was taken.
};

/// Also defines the classes of the items.
void define_reader(py::module_& module);

} // namespace weft::python
