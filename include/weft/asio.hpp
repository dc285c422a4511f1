#pragma once

// Completion tokens for any of weft's operations, with Boost.Asio. Define WEFT_STANDALONE_ASIO
// first for the Asio that is not part of Boost.

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility> // Boost 1.74's Asio needs this before it.

#ifdef WEFT_STANDALONE_ASIO
#include <asio/async_result.hpp>
#include <asio/executor_work_guard.hpp>
#include <asio/post.hpp>
#if __has_include(<asio/associated_cancellation_slot.hpp>)
#include <asio/associated_cancellation_slot.hpp>
#define WEFT_ASIO_CANCELS
#endif
#else
#include <boost/asio/async_result.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#if __has_include(<boost/asio/associated_cancellation_slot.hpp>)
#include <boost/asio/associated_cancellation_slot.hpp>
#define WEFT_ASIO_CANCELS
#endif
#endif

#include <weft/executor.hpp>
#include <weft/pending.hpp>
#include <weft/serve.hpp>

namespace weft {

// So that one program may have both.
#ifdef WEFT_STANDALONE_ASIO
inline namespace standalone_asio {
namespace asio_library = ::asio;
#else
inline namespace boost_asio {
namespace asio_library = ::boost::asio;
#endif

/// A completion handler, with what has to last until it has run.
template <class Handler>
class asio_completion : public std::enable_shared_from_this<asio_completion<Handler>> {
public:
  explicit asio_completion(Handler handler)
      : handler_{std::move(handler)}, work_{asio_library::get_associated_executor(handler_)} {}

  /// Has the handler's cancellation slot stop the operation, as well as any token that it has.
  void connect([[maybe_unused]] operation_options& options) {
#ifdef WEFT_ASIO_CANCELS
    if (auto slot = asio_library::get_associated_cancellation_slot(handler_); slot.is_connected()) {
      const auto stop = std::stop_source{};
      on_stop_.emplace(options.stop.token(), [stop] { stop.request_stop(); });
      options.stop = stop.get_token();
      slot.assign([stop](asio_library::cancellation_type type) {
        // An operation that is cancelled may have had its effect, which `total` forbids.
        if (!!(type & ~asio_library::cancellation_type::total)) {
          stop.request_stop();
        }
      });
    }
#endif
  }

  /// Any thread.
  template <class Outcome>
  void complete(Outcome outcome) {
    const auto work = std::move(work_); // The shard's reference to this may be the last.
    asio_library::post(work.get_executor(),
                       [self = this->shared_from_this(), outcome = std::move(outcome)]() mutable {
                         auto handler = std::move(self->handler_);
#ifdef WEFT_ASIO_CANCELS
                         asio_library::get_associated_cancellation_slot(handler).clear();
#endif
                         std::move(handler)(std::move(outcome));
                       });
  }

private:
  Handler handler_;
  asio_library::executor_work_guard<asio_library::associated_executor_t<Handler>> work_;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
};

/// Starts `operation`, which is a weft::pending, a typed call or a weft::async, and completes
/// `token` with its `result<T>`:
///
///     auto reply = co_await weft::async_start(peer.call(id, key), asio::use_awaitable);
///
/// It waits for room. The handler runs on its own executor, such as a strand of a thread pool, and
/// never inside this call. That executor's context has to outlive the operation. From Asio 1.19
/// (Boost 1.77), a cancellation slot cancels the operation.
template <class Operation, class Token>
auto async_start(Operation operation, Token&& token) {
  using outcome = result<typename Operation::value_type>;
  const auto initiate = []<class Handler>(Handler handler, Operation started) {
    const auto ending = std::make_shared<asio_completion<Handler>>(std::move(handler));
    ending->connect(started.options());
    const auto accepted =
        started.enqueue([ending](outcome ended) { ending->complete(std::move(ended)); });
    if (!accepted) {
      ending->complete(outcome{tl::unexpect, accepted.error()});
    }
  };
  return asio_library::async_initiate<Token, void(outcome)>(initiate, token, std::move(operation));
}

template <class T, class Handler>
detail::detached_task complete_after(task<T> work,
                                     std::shared_ptr<asio_completion<Handler>> ending) {
  auto outcome = std::optional<result<T>>{};
  try {
    if constexpr (std::is_void_v<T>) {
      co_await work;
      outcome.emplace();
    } else {
      outcome.emplace(tl::in_place, co_await work);
    }
  } catch (...) {
    outcome.emplace(tl::unexpect, detail::handler_exception());
  }
  ending->complete(std::move(*outcome));
}

/// The same for a task, such as weft::when_all. What it throws becomes the error. It has no
/// cancellation but that of its own operations.
template <class T, class Token>
auto async_start(task<T> work, Token&& token) {
  const auto initiate = []<class Handler>(Handler handler, task<T> started) {
    complete_after(std::move(started),
                   std::make_shared<asio_completion<Handler>>(std::move(handler)));
  };
  return asio_library::async_initiate<Token, void(result<T>)>(initiate, token, std::move(work));
}

/// For weft::serve: runs handlers on one of Asio's executors.
template <class Executor>
[[nodiscard]] executor on_asio(Executor target) {
  return [target](std::function<void()> work) { asio_library::post(target, std::move(work)); };
}

} // namespace boost_asio or standalone_asio
} // namespace weft

#undef WEFT_ASIO_CANCELS
