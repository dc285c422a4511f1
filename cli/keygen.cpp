#include <weft/security.hpp>

#include "commands.hpp"
#include "console.hpp"
#include "failure.hpp"

namespace weft::cli {

void run(const keygen_command& request) {
  if (!request.fingerprint_file) {
    return print_line(value_or_throw(generate_key()));
  }
  for (const auto& fingerprint : value_or_throw(key_fingerprints(*request.fingerprint_file))) {
    print_line(fingerprint);
  }
}

} // namespace weft::cli
