#include <pthread.h>

#include "definitions.hpp"
#include "operation.hpp"
#include "reader.hpp"

PYBIND11_MODULE(_core, module) { // NOLINT: the macro's own code.
  using namespace weft::python;
  module.doc() = "The native half of the package weft, and no part of its interface.";
  module.attr("version") = WEFT_VERSION;
  ::pthread_atfork(nullptr, nullptr, [] { ++birthplace::forks; });
  import_exceptions();
  define_buffers(module);
  define_operation(module);
  define_reader(module);
  define_memory(module);
  define_endpoint(module);
  define_matching(module);
  define_runtime(module);
}
