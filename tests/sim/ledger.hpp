#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>

#include "sim/model.hpp"
#include "support/pattern.hpp"

namespace weft::sim {

enum class operation_type : std::uint8_t { put, get, atomic, call, tagged, receive, word };

/// A part of a node's region, used for one put or get only.
struct block {
  std::span<std::byte> bytes;
  bool revoking = false;
  bool sealed = false; ///< Its owner has put a marker in it, which nothing may overwrite.
};

/// An atomic of any kind, on a word that nothing else touches.
struct word_change {
  std::span<const std::byte> place{};
  std::uint64_t before = 0;
  std::uint64_t after = 0;
};

struct operation_record {
  operation_type type{};
  std::uint64_t target = 0; ///< The incarnation that it is meant for.
  test::byte_vector local{};
  block* remote = nullptr;
  std::optional<std::size_t> behind{}; ///< The put that was accepted just before it.
  bool limited = false;                ///< It has a deadline or a stop token.
  bool forged = false;                 ///< Its descriptor is wrong.
  bool turned_down = false;            ///< A call that its handler fails.
  /// Its grant was made before the session's first link, until which either end may yet be paired
  /// with another endpoint. No real host can have told its peer of a grant by then.
  bool granted_early = false;
  word_change word{};
  bool accepted = false;
  std::size_t effects = 0;
  std::optional<error> outcome{};
};

/// What is promised of operations other than plain messages, checked from what hosts can see. It
/// outlives the nodes, and so does their memory.
class ledger {
public:
  struct node_memory {
    test::byte_vector bytes; ///< It begins with the counter that atomics add to.
    std::size_t used = sizeof(std::uint64_t);
    region_descriptor named{};
    std::set<std::uint64_t> fetched{};
    std::uint64_t maybe_added = 0;
  };

  explicit ledger(model& oracle) noexcept : model_{&oracle} {}

  [[nodiscard]] node_memory& add_node();
  [[nodiscard]] node_memory* find_node(std::uint64_t incarnation);

  /// Null if the node's region is used up.
  [[nodiscard]] block* add_block(node_memory& owner, std::size_t size);
  static void seal(block& ended);

  [[nodiscard]] std::size_t add(operation_record record);
  [[nodiscard]] operation_record& at(std::size_t index) { return records_.at(index); }

  /// A call's handler has run, or a tagged message has been received.
  void took_effect(std::span<const std::byte> bytes);
  /// The target has an entry with the remote data of this put.
  void put_reported(std::size_t index);
  void fetched(std::size_t index, std::uint64_t value);
  void completed(std::size_t index, const error& outcome);

  [[nodiscard]] bool settled() const;
  void finish();

  void check(bool promise, std::size_t index, const char* broken);

private:
  [[nodiscard]] bool is_excused(const operation_record& record, const error& outcome) const;

  model* model_;
  std::deque<node_memory> nodes_;
  std::deque<block> blocks_;
  std::deque<operation_record> records_;
};

} // namespace weft::sim
