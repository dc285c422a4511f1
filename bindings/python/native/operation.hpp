#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <stop_token>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include <boost/container/small_vector.hpp>

#include "node.hpp"

namespace weft::python {

/// What an operation's completion and its Python object share. Any thread may destroy it.
class operation_state {
public:
  explicit operation_state(shared_node owner);
  operation_state(const operation_state&) = delete;
  operation_state& operator=(const operation_state&) = delete;
  ~operation_state();

  /// On the shard.
  template <class T>
  void finish(result<T> ending) {
    if (!ending) {
      outcome_ = std::move(ending.error());
    } else if constexpr (std::is_void_v<T>) {
      outcome_ = std::monostate{};
    } else {
      using widened = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
      using stored = std::conditional_t<std::is_integral_v<T>, widened, T>;
      outcome_ = static_cast<stored>(*std::move(ending));
    }
    announce();
  }

private:
  friend class operation;

  struct awaiting_loop {
    std::shared_ptr<inbox> ended;
    std::uint64_t token;
  };

  void announce();

  shared_node owner_;
  quota::share place_;
  endpoint peer_; ///< Until the end, as is the place.

  // Python's, under the GIL.
  std::stop_source stop_;
  std::unique_ptr<pinned> buffers_;
  std::shared_ptr<const void> also_kept_;
  bool is_observed_ = false; ///< Its failure need not be logged.

  /// Written before `done_`. An operation that its runtime drops keeps this first value.
  std::variant<error, std::monostate, parcel, receipt, std::int64_t, std::uint64_t> outcome_{
      error{errc::closed}};
  std::atomic<bool> done_{false}; ///< Set under the mutex, so that no waiter is missed.

  std::mutex mutex_;
  boost::container::small_vector<std::variant<sleeper, awaiting_loop>, 1> waiters_;
};

/// An operation as Python holds it. All of it needs the GIL.
class operation {
public:
  /// Raises at node::max_operations.
  explicit operation(const shared_node& owner);
  /// The operation keeps the endpoint open, which otherwise closes with its last handle.
  explicit operation(const bound<endpoint>& peer) : operation{peer.owner} { state_->peer_ = *peer; }
  /// One that has succeeded, for closing what is closed.
  [[nodiscard]] static operation ended(const shared_node& owner);
  operation(operation&&) noexcept = default;
  operation& operator=(operation&&) = delete;
  ~operation();

  // Starting it.

  /// Options with its stop token and that time-out.
  [[nodiscard]] operation_options options(py::handle timeout) const;

  template <class T = void>
  [[nodiscard]] callback<T> completion() const {
    return [state = state_](result<T> ending) { state->finish(std::move(ending)); };
  }

  template <class T>
  operation start(const pending<T>& described) && {
    checked(described.enqueue(completion<T>()));
    return std::move(*this);
  }

  /// For an operation that reads `data`, and that `describe` makes of a buffer. A small one has
  /// been copied when this returns, and a large one is kept.
  template <class Describe>
  operation start_reading(py::handle data, const Describe& describe) && {
    auto source = std::make_unique<pinned>(data, use::read);
    if (source->size() + header_bytes >= large_message_bytes) {
      state_->buffers_ = std::move(source);
      return std::move(*this).start(describe(state_->buffers_->as_buffer<const std::byte>()));
    }
    if (source->parts().size() == 1) {
      using value = typename decltype(describe(buffer<const std::byte>{}))::value_type;
      auto started = describe(source->as_buffer<const std::byte>()).then(completion<value>());
      if (started || started.error().code() != errc::would_block) {
        checked(std::move(started));
        return std::move(*this);
      }
    }
    const auto copy = std::make_shared<std::vector<std::byte>>(source->copy());
    keep(copy);
    return std::move(*this).start(describe(buffer<const std::byte>{*copy}));
  }

  /// Keeps `target` until the end, for the operation to write to.
  [[nodiscard]] buffer<std::byte> writing(py::handle target);
  void keep(std::shared_ptr<const void> owner) { state_->also_kept_ = std::move(owner); }

  // Its end.

  [[nodiscard]] bool is_done() const;
  /// Gives is_done(), at the latest after that time.
  bool wait(double seconds) const; // NOLINT(modernize-use-nodiscard)
  /// Has `token` left in the inbox at the end. False if that is past.
  [[nodiscard]] bool notify(const std::shared_ptr<inbox>& ended, std::uint64_t token) const;
  /// After the end: the value, or else it raises the failure.
  [[nodiscard]] py::object value() const;
  /// Before the end, it does nothing.
  void release_buffers() const;
  void cancel() const;
  void ignore_failure() const noexcept { state_->is_observed_ = true; }

private:
  /// A tag and remote data count towards a message's being large.
  static constexpr std::size_t header_bytes = 2 * sizeof(std::uint64_t);

  operation() noexcept = default;

  std::shared_ptr<operation_state> state_;
};

/// As the tuple that weft.Receipt is made of.
[[nodiscard]] py::object describe_receipt(const shared_node& owner, const receipt& received);

void define_operation(py::module_& module);

} // namespace weft::python
