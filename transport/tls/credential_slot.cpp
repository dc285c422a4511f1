#include "transport/tls/credential_slot.hpp"

#include "base/failure.hpp"

namespace weft::detail {

result<std::shared_ptr<credential_slot>> credential_slot::open(const domain_options& source) {
  return credentials::load(source).map([&](std::shared_ptr<const credentials> loaded) {
    auto made = std::make_shared<credential_slot>();
    made->source_ = source;
    made->current_ = std::move(loaded);
    return made;
  });
}

std::shared_ptr<const credentials> credential_slot::current() const {
  const auto lock = std::scoped_lock{mutex_};
  return current_;
}

std::string credential_slot::key_identity() const {
  const auto held = current();
  return held && !held->keys().empty() ? held->keys().front().identity : "";
}

result<> credential_slot::reload(const std::optional<std::string>& auth_key) {
  const auto one_at_a_time = std::scoped_lock{reloading_};
  if (!current()) {
    return fail(errc::invalid_argument, "the domain was opened without credentials");
  }
  if (auth_key && auth_key->empty()) {
    return fail(errc::invalid_argument, "the new auth key is empty");
  }
  const auto source = auth_key ? domain_options{.auth_key = *auth_key} : source_;
  return credentials::load(source).map([&](std::shared_ptr<const credentials> loaded) {
    source_ = source;
    const auto lock = std::scoped_lock{mutex_};
    current_.swap(loaded);
  });
}

} // namespace weft::detail
