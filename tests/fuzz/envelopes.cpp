// What one middleman reads of another's, before CAF's own deserialiser gets the body.

#include "bindings/caf/envelope.hpp"
#include "fuzz/target.hpp"

namespace weft::detail::fuzz {
namespace {

std::string written(const remote::envelope& whole) {
  return std::string{text_of_bytes(whole.header())}
      .append(whole.from)
      .append(whole.to)
      .append(text_of_bytes(whole.body));
}

void run_envelopes(std::string_view input) {
  if (const auto opened = remote::envelope::parse(bytes_of_text(input))) {
    require(written(*opened) == input, "an envelope is forwarded as it came");
  }
}

corpus envelope_seeds() {
  return {written({}),
          written({remote::envelope_kind::down, 1, 2, 3, 4, "from", "to", bytes_of_text("body")})};
}

} // namespace

const target envelopes_target{"envelopes", run_envelopes, envelope_seeds};

} // namespace weft::detail::fuzz
