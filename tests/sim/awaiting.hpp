#pragma once

#include <memory>

#include <weft/weft.hpp>

namespace weft::sim {

/// As pending::then, but through `co_await`, so that the operation waits for room.
template <class T>
[[nodiscard]] result<> start_awaiting(const pending<T>& operation, callback<T> done) {
  struct progress {
    bool starting = true;
    result<> accepted{};
  };
  const auto shared = std::make_shared<progress>();
  spawn([](pending<T> wanted, callback<T> tell, std::shared_ptr<progress> own) -> task<> {
    const auto outcome = co_await wanted;
    if (own->starting) { // Only a refusal ends it this soon.
      own->accepted = tl::unexpected{outcome.error()};
    } else {
      tell(outcome);
    }
  }(operation, std::move(done), shared));
  shared->starting = false;
  return shared->accepted;
}

} // namespace weft::sim
