#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include <weft/error.hpp>

namespace weft::detail {

class endpoint_state;

/// A runtime's open endpoints, and the gate through which it shuts down: refuse, drain, release.
/// Any thread.
class endpoint_registry {
public:
  /// `orderly` is false if an endpoint had to be ended without its peer.
  using empty_handler = std::function<void(bool orderly)>;

  explicit endpoint_registry(std::size_t limit) noexcept : limit_{limit} {}

  /// Runs `enrol` with the endpoint registered, unless it is full or the gate is shut. Nothing
  /// shuts it meanwhile, so what `enrol` adds to the runtime cannot be left behind.
  [[nodiscard]] result<> admit(std::uint64_t serial,
                               const std::shared_ptr<endpoint_state>& endpoint,
                               const std::function<void()>& enrol);

  /// The same for something that is not an endpoint.
  [[nodiscard]] result<> while_open(const std::function<result<>()>& work);

  void remove(std::uint64_t serial, bool orderly);

  [[nodiscard]] std::vector<std::shared_ptr<endpoint_state>> all();

  /// Shuts the gate with `why`, unless it is shut already. Gives the endpoints, oldest first.
  [[nodiscard]] std::vector<std::shared_ptr<endpoint_state>> shut(const error& why);

  // Work of the host's, which when_empty() waits for as for an endpoint.
  void begin_work();
  void end_work();
  /// Those who wait now do so for endpoints alone.
  void abandon_work();

  /// After shut(). `handler` runs in the thread that removes the last endpoint, or in this one.
  void when_empty(empty_handler handler);

private:
  void tell_if_empty(std::unique_lock<std::mutex> lock);

  std::size_t limit_;
  std::mutex mutex_;
  error refusal_;
  bool orderly_ = true;
  std::size_t work_ = 0;
  bool is_work_abandoned_ = false;
  std::map<std::uint64_t, std::shared_ptr<endpoint_state>> endpoints_;
  std::vector<empty_handler> waiting_;
};

} // namespace weft::detail
