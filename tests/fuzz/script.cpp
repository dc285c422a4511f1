#include "fuzz/script.hpp"

#include <limits>

namespace weft::detail::fuzz {
namespace {

// These keep every input quick.
constexpr std::size_t max_steps = 1024;
constexpr std::size_t max_filler_bytes = std::size_t{2} << 20U;

} // namespace

std::string_view take_until(std::string_view& text, std::string_view mark) {
  const auto* found = ::memmem(text.data(), text.size(), mark.data(), mark.size());
  const auto taken =
      found == nullptr ? text : std::string_view{text.data(), static_cast<const char*>(found)};
  text.remove_prefix(std::min(text.size(), taken.size() + mark.size()));
  return taken;
}

void play_script(std::string_view script, player& rig) {
  auto filler_left = max_filler_bytes;
  auto bytes = std::string{};
  for (std::size_t count = 0; count < max_steps && !script.empty(); ++count) {
    bytes.clear();
    for (auto text = take_until(script, step_mark); !text.empty();) {
      bytes += take_until(text, filler_mark);
      const auto size =
          std::min<std::size_t>(step{bytes_of_text(text)}.take<std::uint16_t>(), filler_left);
      text.remove_prefix(std::min(text.size(), sizeof(std::uint16_t)));
      bytes.append(size, static_cast<char>(filler));
      filler_left -= size;
    }
    rig.play(step{bytes_of_text(bytes)});
  }
}

void recorder::add_step(std::string_view bytes) {
  if (rig_ != nullptr) {
    rig_->play(step{bytes_of_text(bytes)});
  }
  while (!bytes.empty()) {
    const auto run = std::min({bytes.find_first_not_of(static_cast<char>(filler)), bytes.size(),
                               std::size_t{std::numeric_limits<std::uint16_t>::max()}});
    if (run > filler_mark.size() + sizeof(std::uint16_t)) {
      script_ += filler_mark;
      script_ += text_of_operand(static_cast<std::uint16_t>(run));
      bytes.remove_prefix(run);
    } else {
      script_ += bytes.front();
      bytes.remove_prefix(1);
    }
  }
  script_ += step_mark;
}

} // namespace weft::detail::fuzz
