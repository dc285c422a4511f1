#pragma once

#include <chrono>
#include <concepts>
#include <cstring>
#include <exception>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include <weft/domain.hpp>
#include <weft/executor.hpp>
#include <weft/method.hpp>
#include <weft/task.hpp>

// The server's side of typed calls.

namespace weft {

/// Answers one typed call: later, from any thread, and only once. Destroying it unanswered fails
/// the call with `request_dropped`. It can be given to then() as it is, which forwards a reply.
template <class Reply>
class replier {
public:
  explicit replier(weft::request asked) noexcept : request_{std::move(asked)} {}

  /// With a value, or with an error as in request::fail.
  void operator()(result<Reply> outcome) {
    if (!outcome) [[unlikely]] {
      request_.fail(outcome.error());
    } else if constexpr (std::is_void_v<Reply>) {
      request_.reply({});
    } else {
      (*this)(std::move(*outcome));
    }
  }

  /// The same for a temporary value, which is then not moved into a result.
  template <std::same_as<Reply> Value>
  void operator()(Value&& value) {
    const auto reply = detail::encode<Reply>(std::forward<Value>(value));
    request_.reply(reply.bytes(), reply.owner());
  }

  void fail(const error& why) { request_.fail(why); }

  /// For its endpoint, deadline, metadata and stop token.
  [[nodiscard]] const weft::request& request() const noexcept { return request_; }

private:
  weft::request request_;
};

namespace detail {

/// The exception being handled, for a caller. One from result::value passes its error on.
[[nodiscard]] inline error handler_exception() {
  try {
    throw;
  } catch (const tl::bad_expected_access<error>& thrown) {
    return thrown.error();
  } catch (const std::exception& thrown) {
    return {errc::handler_failed, std::string{"the handler threw: "} + thrown.what()};
  } catch (...) {
    return error{errc::handler_failed};
  }
}

[[nodiscard]] inline bool opens_stream(std::span<const std::byte> request) noexcept {
  return request.size() == 24 && std::memcmp(request.data(), "wstream1", 8) == 0;
}

template <class T>
inline constexpr bool is_task = false;
template <class T>
inline constexpr bool is_task<task<T>> = true;

/// What a handler may give for a `Reply`: that, or a result of that.
template <class Given, class Reply>
concept answer_for = (std::is_void_v<Given> && std::is_void_v<Reply>) ||
                     (!std::is_void_v<Given> && std::convertible_to<Given, result<Reply>> &&
                      (!std::is_void_v<Reply> || std::same_as<Given, result<>>));

template <class Given, class Reply>
inline constexpr bool answers = answer_for<Given, Reply>;
template <class Given, class Reply>
inline constexpr bool answers<task<Given>, Reply> = answer_for<Given, Reply>;

template <class Handler, class Reply, class... Arguments>
concept answering = std::invocable<Handler&, Arguments...> &&
                    answers<std::invoke_result_t<Handler&, Arguments...>, Reply>;

template <class Handler, class Request, class Reply>
concept replying_later = std::invocable<Handler&, Request, replier<Reply>> &&
                         std::is_void_v<std::invoke_result_t<Handler&, Request, replier<Reply>>>;

template <class Request, class Reply, class Handler>
class method_server : public std::enable_shared_from_this<method_server<Request, Reply, Handler>> {
public:
  method_server(Handler handler, const char* name) : handler_{std::move(handler)}, name_{name} {}

  void serve(request&& asked) {
    if (opens_stream(asked.bytes())) [[unlikely]] {
      return asked.fail({errc::malformed_payload, "the method is a call, and was given a stream"});
    }
    auto value = decode<Request>(asked.bytes(), "request", name_);
    auto reply = replier<Reply>{std::move(asked)};
    if (!value) [[unlikely]] {
      return reply.fail(value.error());
    }
    try {
      if constexpr (replying_later<Handler, Request, Reply>) {
        handler_(std::move(*value), std::move(reply));
      } else if constexpr (is_task<decltype(invoke(std::move(*value), reply.request()))>) {
        serve_in_task(this->shared_from_this(), std::move(*value), std::move(reply));
      } else if constexpr (std::is_void_v<decltype(invoke(std::move(*value), reply.request()))>) {
        invoke(std::move(*value), reply.request());
        reply({});
      } else {
        reply(invoke(std::move(*value), reply.request()));
      }
    } catch (...) {
      reply.fail(handler_exception()); // NOLINT(bugprone-use-after-move): it then does nothing.
    }
  }

  /// After a wait for an executor.
  void serve_if_wanted(request&& asked) {
    if (const auto deadline = asked.deadline();
        deadline && *deadline <= std::chrono::steady_clock::now()) {
      asked.fail(error{errc::timed_out});
    } else if (!asked.stop_token().stop_requested()) {
      serve(std::move(asked));
    }
  }

private:
  decltype(auto) invoke(Request&& value, const request& asked) {
    if constexpr (answering<Handler, Reply, Request, const request&>) {
      return handler_(std::move(value), asked);
    } else {
      return handler_(std::move(value));
    }
  }

  /// It keeps the handler, the value and the request, to which the task may refer.
  static detached_task serve_in_task(std::shared_ptr<method_server> self, Request value,
                                     replier<Reply> reply) {
    try {
      auto work = self->invoke(std::move(value), reply.request());
      if constexpr (std::is_void_v<decltype(work.await_resume())>) {
        co_await work;
        reply({});
      } else {
        reply(co_await work);
      }
    } catch (...) {
      reply.fail(handler_exception());
    }
  }

  Handler handler_;
  const char* name_;
};

} // namespace detail

/// What may serve a method. Either it takes the request and, if it likes, a `const weft::request&`,
/// and gives a `Reply`, a `result<Reply>`, or a weft::task of one of those. Or it takes the request
/// and a `replier<Reply>`, and gives nothing.
template <class Handler, class Request, class Reply>
concept handler_for = detail::replying_later<Handler, Request, Reply> ||
                      detail::answering<Handler, Reply, Request, const request&> ||
                      detail::answering<Handler, Reply, Request>;

/// Sets the method's handler, as domain::on_call does. A request that does not decode, and a
/// handler that throws, fail that one call with `remote_error`.
///
/// The handler runs on the endpoint's shard, and must not block. With `run_on` it runs there and
/// may block, several times at once and in no order; a call that has timed out or been cancelled by
/// its turn is then not run.
template <class Request, class Reply, handler_for<Request, Reply> Handler>
void serve(const domain& node, const method<Request, Reply>& served, Handler handler,
           executor run_on = {}) {
  const auto server = std::make_shared<detail::method_server<Request, Reply, Handler>>(
      std::move(handler), served.name);
  node.name_method(served.id, served.name != nullptr ? served.name : "");
  if (!run_on) {
    return node.on_call(served.id, [server](request asked) { server->serve(std::move(asked)); });
  }
  node.on_call(served.id, [server, run_on = std::move(run_on)](request asked) {
    const auto home = asked.endpoint().domain();
    detail::run_for(home, run_on, [server, kept = std::make_shared<request>(std::move(asked))] {
      server->serve_if_wanted(std::move(*kept));
    });
  });
}

} // namespace weft
