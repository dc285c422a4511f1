#include "runtime/domain/domain_list.hpp"

#include <algorithm>
#include <tuple>

#include "base/text.hpp"
#include "runtime/node/options_check.hpp"
#include "transport/tls/credential_slot.hpp"

namespace weft::detail {

result<std::shared_ptr<nic_pool>> domain_list::pool_for(const domain_options& options,
                                                        const std::string& key) const {
  const auto terms = [](const domain_options& of) {
    return std::tie(of.keys, of.user_keys, of.reserved_keys, of.nic_limit);
  };
  for (const auto& other : domains_) {
    if (key.empty() || count_credentials(other->options()) == 0 ||
        key != other->credentials().key_identity()) {
      continue;
    }
    if (terms(options) != terms(other->options())) {
      return fail(errc::invalid_argument,
                  "the domain '" + escaped(other->options().name) +
                      "' has this auth key with another key mode or other limits");
    }
    return other->pool();
  }
  return std::make_shared<nic_pool>(*node_, std::make_shared<key_space>(options),
                                    options.nic_limit);
}

result<std::shared_ptr<domain_state>> domain_list::open(const domain_options& options) {
  if (const auto valid = check(options); !valid) {
    return failure{valid.error()};
  }
  const auto lock = std::scoped_lock{mutex_};
  std::erase_if(domains_, [](const auto& each) { return each->is_closed(); });
  if (std::ranges::count(domains_, options.name,
                         [](const auto& each) { return each->options().name; }) != 0) {
    return fail(errc::invalid_argument,
                "the domain '" + escaped(options.name) + "' is open already");
  }
  const auto own_credentials = count_credentials(options) == 0 && !domains_.empty()
                                   ? domains_.front()->shared_credentials()
                                   : credential_slot::open(options);
  const auto pool = own_credentials.and_then([&](const auto& slot) {
    return pool_for(options, count_credentials(options) != 0 ? slot->key_identity() : "");
  });
  if (!pool) {
    return failure{pool.error()};
  }
  auto survey = node_->environment->open_ports(node_->options);
  if (survey.ports.empty()) {
    return failure{port_set::why_none(survey)};
  }
  // Nothing is added to the runtime until all that can fail has been done.
  const auto add = [&] {
    domains_.push_back(std::make_shared<domain_state>(node_, options, *own_credentials, *pool));
    domains_.back()->take_ports(std::move(survey));
    return result<>{};
  };
  return node_->endpoints.while_open(add).map([&] { return domains_.back(); });
}

std::shared_ptr<domain_state> domain_list::first() {
  const auto lock = std::scoped_lock{mutex_};
  return domains_.front();
}

void domain_list::end_receives() {
  const auto lock = std::scoped_lock{mutex_};
  for (const auto& each : domains_) {
    each->receives().close();
  }
}

void domain_list::close() {
  const auto lock = std::scoped_lock{mutex_};
  for (const auto& each : domains_) {
    each->shut_down();
  }
  node_->cache.reset();
}

} // namespace weft::detail
