#include <array>
#include <random>

#include "fuzz/script.hpp"

// A check in a protocol fails for a frame that is almost right. libFuzzer's own mutations seldom
// make one, so most of these move a single number a little, or put a good step in a wrong place.

namespace weft::detail::fuzz {
namespace {

class mutator {
public:
  mutator(std::string_view script, unsigned seed) : random_{seed} {
    do {
      steps_.emplace_back(take_until(script, step_mark));
    } while (!script.empty());
  }

  std::string mutate() {
    auto& chosen = steps_[below(steps_.size())];
    switch (below(12)) {
      case 0: steps_.erase(any_place()); break;
      case 1: steps_.insert(any_place(), std::string{chosen}); break;
      case 2: std::swap(chosen, *any_place()); break;
      case 3: steps_.insert(any_place(), fresh_step()); break;
      case 4:
      case 5: leave_to_libfuzzer(chosen); break;
      default: nudge(chosen); break;
    }
    auto script = std::string{};
    for (const auto& each : steps_) {
      (script += each) += step_mark;
    }
    return script;
  }

private:
  std::size_t below(std::size_t limit) { return random_() % limit; }

  corpus::iterator any_place() {
    return steps_.begin() + static_cast<std::ptrdiff_t>(below(steps_.size()));
  }

  /// Verbs and most operands are small numbers.
  std::string fresh_step() {
    auto bytes = std::string(1 + below(12), '\0');
    for (auto& each : bytes) {
      each = static_cast<char>(below(16));
    }
    return bytes;
  }

  static void leave_to_libfuzzer(std::string& bytes) {
    const auto size = bytes.size();
    bytes.resize(size + 64);
    bytes.resize(
        LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(bytes.data()), size, bytes.size()));
  }

  /// Adds to, or takes from, the little-endian number that starts at some place.
  void nudge(std::string& bytes) {
    if (bytes.empty()) {
      return;
    }
    // Most bytes are the high ones of numbers, and zero.
    auto place = below(bytes.size());
    for (int tries = 0; tries < 3 && bytes[place] == 0; ++tries) {
      place = below(bytes.size());
    }
    constexpr auto amounts = std::array<std::uint64_t, 8>{1, 1, 1, 2, 8, 8, 16, 256};
    const auto amount = below(8) == 0 ? std::uint64_t{1} << below(64) : amounts.at(below(8));
    auto number = step{bytes_of_text(bytes).subspan(place)}.take<std::uint64_t>();
    number = below(2) == 0 ? number + amount : number - amount;
    text_of_bytes(bytes_of(number)).copy(&bytes[place], bytes.size() - place);
  }

  std::minstd_rand random_;
  corpus steps_;
};

} // namespace

std::string mutate_script(std::string_view script, unsigned seed) {
  return mutator{script, seed}.mutate();
}

} // namespace weft::detail::fuzz
