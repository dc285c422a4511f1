#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include <weft/byte_stream.hpp>
#include <weft/serve.hpp>

// Typed streaming calls.

namespace weft {

/// One end of a stream that writes `Out` and reads `In`. All else is as in weft::byte_stream.
template <class Out, class In>
class stream : private byte_stream {
public:
  /// `name`, which may be null, is for errors.
  stream(byte_stream untyped, const char* name) noexcept
      : byte_stream{std::move(untyped)}, name_{name} {}

  /// An item that does not decode fails its own read, with `malformed_payload`.
  async<std::optional<In>> read(const operation_options& options = {}) const {
    return byte_stream::read(options).and_then(
        [name = name_](const std::optional<item>& next) -> result<std::optional<In>> {
          if (!next) {
            return std::nullopt;
          }
          return detail::decode<In>(*next, "item", name).map([](In value) {
            return std::optional<In>{std::move(value)};
          });
        });
  }

  /// A `value` that is a temporary is kept. Leave any other alone until the write completes.
  template <std::convertible_to<Out> Value = Out>
  async<void> write(Value&& value, const operation_options& options = {}) const {
    return byte_stream::write(detail::encode<Out>(std::forward<Value>(value)).detached(), options);
  }

  using byte_stream::cancel;
  using byte_stream::close;
  using byte_stream::deadline;
  using byte_stream::endpoint;
  using byte_stream::fail;
  using byte_stream::metadata;
  using byte_stream::stop_token;

private:
  const char* name_;
};

/// A streaming call's id and types, declared once for both ends. The client writes any number of
/// `Request`, and the server any number of `Reply`. It shares its ids with weft::method.
template <encodable Request, encodable Reply>
struct stream_method {
  using client = stream<Request, Reply>;
  using server = stream<Reply, Request>;

  /// As weft::method.
  constexpr explicit stream_method(std::uint16_t number, const char* label = nullptr) noexcept
      : id{number}, name{label} {}

  message_id id;
  const char* name;
};

/// As byte_stream::open.
template <class Request, class Reply>
[[nodiscard]] result<stream<Request, Reply>> open_stream(
    const endpoint& peer, const stream_method<Request, Reply>& opened,
    const operation_options& options = {}, const stream_limits& limits = {}) {
  auto named = options;
  named.method_name = opened.name;
  return byte_stream::open(peer, opened.id, named, limits).map([&](byte_stream untyped) {
    return stream<Request, Reply>{std::move(untyped), opened.name};
  });
}

namespace detail {

/// It keeps the handler and the stream, to which a task may refer.
template <class Handler, class Stream>
detached_task run_stream_handler(std::shared_ptr<Handler> handler, Stream served) {
  using given = std::invoke_result_t<Handler&, Stream&>;
  auto outcome = result<>{};
  try {
    if constexpr (std::is_void_v<given>) {
      (*handler)(served);
      co_return;
    } else if constexpr (std::same_as<given, task<>>) {
      co_await (*handler)(served);
    } else if constexpr (is_task<given>) {
      outcome = co_await (*handler)(served);
    } else {
      outcome = (*handler)(served);
    }
  } catch (...) {
    outcome = tl::unexpected{handler_exception()};
  }
  outcome ? served.close() : served.fail(outcome.error());
}

} // namespace detail

/// Sets the stream's handler, which takes the server's end. If it gives a `result<>`, a `task<>` or
/// a `task<result<>>`, its end closes or fails the stream. If it gives nothing, that is left to
/// whoever keeps a copy of the stream.
///
/// It begins on the endpoint's shard, and must not block. With `run_on` it begins there, and may.
template <class Request, class Reply, class Handler>
  requires detail::answering<Handler, void, stream<Reply, Request>&>
void serve(const domain& node, const stream_method<Request, Reply>& served, Handler handler,
           executor run_on = {}, const stream_limits& limits = {}) {
  node.name_method(served.id, served.name != nullptr ? served.name : "");
  auto begin = [kept = std::make_shared<Handler>(std::move(handler)), name = served.name,
                run_on = std::move(run_on)](const byte_stream& untyped) {
    const auto home = untyped.endpoint().domain();
    const auto run = [kept, stop = untyped.stop_token(),
                      typed = stream<Reply, Request>{untyped, name}] {
      if (!stop.stop_requested()) {
        detail::run_stream_handler(kept, typed);
      }
    };
    run_on ? detail::run_for(home, run_on, run) : run();
  };
  byte_stream::serve(node, served.id, std::move(begin), limits);
}

} // namespace weft
