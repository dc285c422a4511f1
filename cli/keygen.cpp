#include <weft/security.hpp>

#include "commands.hpp"
#include "console.hpp"
#include "failure.hpp"

namespace weft::cli {

void run(const keygen_command& /*request*/) {
  print_line(value_or_throw(generate_key()));
}

} // namespace weft::cli
