#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include <weft/nic.hpp>

#include "transport/environment.hpp"

namespace weft::detail {

/// A domain's ports, and why it has none of the other kinds. It only grows, since a port outlasts
/// its device. Any thread.
class port_set {
public:
  using list = std::vector<std::shared_ptr<port>>;

  explicit port_set(std::vector<transport> best_first) noexcept : order_{std::move(best_first)} {}

  /// For a survey that found no port.
  [[nodiscard]] static error why_none(const port_survey& survey);

  void explain(std::map<transport, error> unusable);

  /// Does nothing if it is there.
  void add(const std::shared_ptr<port>& added);

  [[nodiscard]] list take_all();

  /// The most rails that these ports could give a verbs link now.
  [[nodiscard]] std::size_t rails() const;

  /// A bit for each transport that is allowed and has a port.
  [[nodiscard]] std::uint32_t usable() const;

  /// The ports for a link to peers routed from `local`: one, unless they are striped. `unreachable`
  /// means that there will be none.
  [[nodiscard]] result<list> find(transport kind, const address& local) const;

  [[nodiscard]] result<std::shared_ptr<port>> find(const nic_options& wanted) const;

private:
  [[nodiscard]] list of_kind(transport kind) const;
  [[nodiscard]] std::string why_not(transport kind) const;

  std::vector<transport> order_;
  mutable std::mutex mutex_;
  list ports_;
  std::map<transport, error> unusable_;
};

} // namespace weft::detail
