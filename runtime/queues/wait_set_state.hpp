#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "runtime/queues/waitable.hpp"

namespace weft::detail {

/// What is behind a weft::wait_set. Its own news is that some member has had news since it last
/// looked. Any thread.
class wait_set_state final : public waitable, public std::enable_shared_from_this<wait_set_state> {
public:
  using waitable::waitable;

  std::size_t add(const std::shared_ptr<waitable>& member);
  [[nodiscard]] result<std::vector<std::size_t>> wait(duration timeout);

private:
  std::vector<std::weak_ptr<waitable>> members_;
};

} // namespace weft::detail
