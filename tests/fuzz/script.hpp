#pragma once

#include <algorithm>
#include <utility>

#include "fuzz/target.hpp"

// The input of a target that has state is a script: steps, each a verb, its operands and the bytes
// that follow. Steps are set apart by a mark and not by lengths, so that a mutation which inserts
// or removes bytes spoils one step and not all that follow. Another mark stands for a run of
// filler, so that an input of a few hundred bytes can carry a large message.

namespace weft::detail::fuzz {

inline constexpr auto filler = std::byte{0x5a};
inline constexpr std::string_view step_mark = "STEP";
inline constexpr std::string_view filler_mark = "FILL"; ///< A 16-bit count follows.

/// Takes the text up to `mark`, and drops the mark.
std::string_view take_until(std::string_view& text, std::string_view mark);

class step {
public:
  explicit step(const_bytes bytes) noexcept : rest_{bytes} {}

  /// Bytes past the end of the step are zero.
  template <class T>
  [[nodiscard]] T take() noexcept {
    auto value = T{};
    const auto size = std::min(sizeof value, rest_.size());
    copy_bytes(reinterpret_cast<std::byte*>(&value), rest_.first(size));
    rest_ = rest_.subspan(size);
    return value;
  }

  [[nodiscard]] bool take_flag() noexcept { return take<std::uint8_t>() % 2 == 1; }

  /// Any byte means one of the values up to `Enum::last`.
  template <class Enum>
  [[nodiscard]] Enum take_choice() noexcept {
    return static_cast<Enum>(take<std::uint8_t>() % (static_cast<unsigned>(Enum::last) + 1));
  }

  [[nodiscard]] const_bytes rest() const noexcept { return rest_; }

private:
  const_bytes rest_;
};

/// What a script is played on.
class player {
public:
  virtual void play(step next) = 0;

protected:
  ~player() = default;
};

void play_script(std::string_view script, player& rig);

/// Changes, adds, moves or removes one step. The same `seed` gives the same change.
[[nodiscard]] std::string mutate_script(std::string_view script, unsigned seed);

/// Writes a script, and plays it as it grows, so that an honest peer can answer what the rig says.
class recorder {
public:
  recorder() = default;
  explicit recorder(player& rig) noexcept : rig_{&rig} {}

  template <class... Operands>
  void add(const Operands&... operands) {
    auto bytes = std::string{};
    ((bytes += text_of_operand(operands)), ...);
    add_step(bytes);
  }

  [[nodiscard]] const std::string& script() const noexcept { return script_; }

private:
  template <class T>
  static std::string_view text_of_operand(const T& value) noexcept {
    if constexpr (std::is_convertible_v<T, const_bytes>) {
      return text_of_bytes(value);
    } else {
      static_assert(std::has_unique_object_representations_v<T>);
      return text_of_bytes(bytes_of(value));
    }
  }

  void add_step(std::string_view bytes);

  player* rig_ = nullptr;
  std::string script_;
};

} // namespace weft::detail::fuzz
