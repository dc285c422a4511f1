// Starts operations and makes handlers for a weft_target.
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "entries.hpp"
#include "options.hpp"
#include "queues.hpp"

namespace weft::detail::c {

/// The end of one operation on its way to a callback, a queue or the caller. An entry that is to
/// last is made before the operation starts, so that the completion cannot fail for lack of memory.
class completion_target {
public:
  /// Throws if the target is malformed. `buffer` is for weft_entry::bytes.
  explicit completion_target(const weft_target& target, const void* buffer = nullptr);

  /// For an operation that goes on using the host's memory. Throws if nobody would learn its end.
  void require_listener() const;

  /// The bytes of a post or a put. A large one is read until the operation ends.
  [[nodiscard]] std::span<const std::byte> source(const void* bytes, std::size_t size) const {
    if (size + 2 * sizeof(std::uint64_t) >= large_message_bytes) { // A tag and remote data count.
      require_listener();
    }
    return source_of(bytes, size);
  }

  /// Starts `operation`, and for the caller waits for it.
  template <class T>
  [[nodiscard]] result<> start(pending<T> operation, const operation_settings& how = {}) const {
    if constexpr (std::is_void_v<T>) {
      if (how.until_buffer_free) {
        operation = std::move(operation).until_buffer_free();
      }
    }
    if (how.waits_for_room) {
      require_listener();
    }
    if (target_.kind == WEFT_TO_CALLER) {
      return tell_caller(operation.wait());
    }
    return with_callback<T>([&](callback<T> done) {
      return how.waits_for_room ? operation.enqueue(std::move(done))
                                : operation.then(std::move(done));
    });
  }

  /// The same for what is not a `pending`. `begin` gets the completion, which may be empty.
  [[nodiscard]] result<> start(const domain& home,
                               const std::function<result<>(completion)>& begin) const;

private:
  template <class T, class Begin>
  [[nodiscard]] result<> with_callback(const Begin& begin) const {
    if (target_.kind == WEFT_TO_NOBODY) {
      return begin({});
    }
    if (target_.kind == WEFT_TO_CALLBACK) {
      return begin([callback = target_.callback, context = target_.context,
                    buffer = buffer_](result<T> outcome) {
        auto made = entry{WEFT_ENTRY_COMPLETION, context};
        made.bytes = buffer;
        fill(made, std::move(outcome));
        callback(&made);
      });
    }
    return reserve_entry().and_then([&](std::unique_ptr<entry> reserved) {
      return begin(shared_function(
          [queue = target_.queue->state, made = std::move(reserved)](result<T> outcome) mutable {
            fill(*made, std::move(outcome));
            queue->entries.push(std::move(made));
          }));
    });
  }

  template <class T>
  [[nodiscard]] result<> tell_caller(result<T> outcome) const {
    auto status = outcome ? result<>{} : tl::unexpected{outcome.error()};
    if (for_caller_) {
      fill(*for_caller_, std::move(outcome));
      *static_cast<weft_entry**>(target_.context) = for_caller_.release();
    }
    return status;
  }

  template <class T>
  static void fill(entry& made, result<T> outcome) noexcept {
    try {
      made.describe(std::move(outcome));
    } catch (const std::bad_alloc&) {
      made.error = weft_status_name(made.status); // Only the sentence needs memory.
    }
  }

  [[nodiscard]] std::unique_ptr<entry> new_entry(void* context) const;
  [[nodiscard]] result<std::unique_ptr<entry>> reserve_entry() const;

  weft_target target_;
  const void* buffer_;
  mutable std::unique_ptr<entry> for_caller_;
};

/// The body of an exported function that starts an operation. `describe` gets the target and the
/// operation's options, and gives its `pending`.
template <class Describe>
[[nodiscard]] weft_status run_operation(const weft_option* options, const weft_target& done,
                                        const Describe& describe, const void* buffer = nullptr) {
  return guarded([&] {
    const auto target = completion_target{done, buffer};
    const auto how = read_operation_options(options);
    return target.start(describe(target, how.options), how);
  });
}

// Each is empty for weft_to_nobody.
[[nodiscard]] message_handler message_handler_for(const weft_target& target);
[[nodiscard]] call_handler call_handler_for(const weft_target& target);
[[nodiscard]] event_handler event_handler_for(const weft_target& target);

} // namespace weft::detail::c
