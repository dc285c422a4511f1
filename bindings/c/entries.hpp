#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>

#include <weft/weft.hpp>

#include "../common/quota.hpp"
#include "handles.hpp"

namespace weft::detail::c {

/// A weft_entry, with all that its pointers point to. A callback's lies on the shard's stack.
class entry : public weft_entry {
public:
  entry(std::uint32_t entry_kind, void* host_context) noexcept;
  entry(const entry&) = delete;
  entry& operator=(const entry&) = delete;
  ~entry() { internal = nullptr; }

  /// Throws unless `given` is one of weft's, and of that kind if one is named.
  [[nodiscard]] static entry& of(const weft_entry* given, std::uint32_t wanted_kind = 0);

  void describe(const weft::error& why);
  void describe(const endpoint_event& happened);
  void describe(const receipt& received);
  void describe(parcel reply) noexcept;
  void describe(request asked) noexcept;
  void describe(claimed_message claimed);
  /// The message has to outlast this entry.
  void describe(message arrived) noexcept;
  void describe(const atomic_word auto found) noexcept {
    value = static_cast<std::uint64_t>(found);
  }

  template <class T>
  void describe(result<T> outcome) {
    if (!outcome) {
      describe(outcome.error());
    } else if constexpr (!std::is_void_v<T>) {
      describe(std::move(*outcome));
    }
  }

  /// An entry on the heap that needs nothing of this one. It takes over the duty to answer a call.
  [[nodiscard]] std::unique_ptr<entry> keep();

  /// Makes a message's bytes outlast its handler.
  void borrow();

  [[nodiscard]] bool is_intact();
  /// Throws if the call has passed to a kept entry.
  [[nodiscard]] request& call();
  /// The same, and throws the second time.
  [[nodiscard]] request& call_to_answer();
  [[nodiscard]] const claimed_message& claim() const { return std::get<claimed_message>(subject_); }

  bool is_the_hosts = false;      ///< So the host may free it.
  foreign::quota::share in_queue; ///< Its place, until it is read.

private:
  void set_peer(const weft::endpoint& peer) noexcept;
  void set_bytes(std::span<const std::byte> viewed) noexcept;

  weft_endpoint peer_{{}, {}, true};
  std::string sentence_;
  parcel body_; ///< Of a call or a reply.
  std::variant<std::monostate, message, loan, request, claimed_message> subject_;
  bool answered_ = false;
};

} // namespace weft::detail::c
