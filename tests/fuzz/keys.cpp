// The text of a key file.

#include "fuzz/target.hpp"
#include "transport/tls/cluster_key.hpp"

namespace weft::detail::fuzz {
namespace {

void run_keys(std::string_view input) {
  const auto keys = parse_keys(input, "the file");
  if (!keys) {
    const auto text = keys.error().message();
    require_printable(text);
    // No sentence of weft's has a word as long as a key.
    for (std::size_t start = 0; start + 32 <= text.size(); ++start) {
      require(text.find(' ', start) < start + 32, "an error never quotes a key");
    }
    return;
  }
  require(keys->size() == 1 || keys->size() == 2, "a file has one key or two");
  const auto again = parse_keys(std::string{input} + "\n# A comment\n", "the file");
  require(again && again->size() == keys->size(), "a comment adds no key");
  for (std::size_t index = 0; index < keys->size(); ++index) {
    const auto& key = (*keys)[index];
    require(key.identity.size() < 128, "an identity fits OpenSSL's buffer");
    require(key.identity == (*again)[index].identity && key.shared == (*again)[index].shared,
            "a comment changes no key");
  }
}

corpus keys_seeds() {
  // Not from generate_key(), so that a run is the same every time.
  const auto key = std::string(64, 'a');
  const auto other = std::string(32, '7');
  return {key, key + "\n" + other + "\n", "\xef\xbb\xbf# New\r\n  " + other + "\t\r\n\r\n"};
}

} // namespace

const target keys_target{"keys", run_keys, keys_seeds};

} // namespace weft::detail::fuzz
