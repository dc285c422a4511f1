#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

// Lets a callback that cannot be copied, such as one that holds a weft::request, stand where weft
// takes a std::function.

namespace weft::detail {

template <class Function>
concept move_only = std::move_constructible<Function> && !std::copy_constructible<Function>;

/// Copies of what it gives share `function`.
template <class Function>
[[nodiscard]] auto shared_function(Function function) {
  return [held = std::make_shared<Function>(std::move(function))]<class... Arguments>(
             Arguments&&... arguments) -> std::invoke_result_t<Function&, Arguments...> {
    return (*held)(std::forward<Arguments>(arguments)...);
  };
}

template <class Function>
[[nodiscard]] auto copyable(Function function) {
  if constexpr (move_only<Function>) {
    return shared_function(std::move(function));
  } else {
    return function;
  }
}

} // namespace weft::detail
