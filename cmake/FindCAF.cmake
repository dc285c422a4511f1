# Finds the C++ Actor Framework and defines CAF::core and CAF_VERSION. CAF 1.x has a CMake config,
# which comes first; Debian's 0.17 has none. This file is installed, so it includes no other of weft's.

# What weft uses of CAF's workings, which change from one release to the next. The version number
# does not tell: CAF's main branch keeps the number of the last release.
set(_caf_probe [[
#include <caf/actor_proxy.hpp>
#include <caf/config.hpp>
#include <caf/default_attachable.hpp>
#include <caf/resumable.hpp>

#if CAF_MAJOR_VERSION >= 1
#include <caf/scheduler.hpp>
#include <caf/type_id.hpp>
constexpr caf::type_id_t type_ids_are_numbers = caf::first_custom_type_id + 1;
struct unit : caf::scheduler {
  void schedule(caf::resumable*) override;
  void delay(caf::resumable*) override;
  void start() override;
  void stop() override;
};
struct proxy : caf::actor_proxy {
  bool enqueue(caf::mailbox_element_ptr, caf::scheduler*) override;
  void kill_proxy(caf::scheduler*, caf::error) override;
  void force_close_mailbox() override;
};
#else
#include <caf/atom.hpp>
#include <caf/execution_unit.hpp>
constexpr auto policy = caf::atom("testing");
struct unit : caf::execution_unit {
  void exec_later(caf::resumable*) override;
};
struct proxy : caf::actor_proxy {
  void enqueue(caf::mailbox_element_ptr, caf::execution_unit*) override;
  void kill_proxy(caf::execution_unit*, caf::error) override;
};
#endif

auto link_token(const caf::actor_addr& other) {
  return caf::default_attachable::observe_token{other, caf::default_attachable::link};
}
bool run(caf::resumable& job) {
  unit worker;
  return job.resume(&worker, 1) == caf::resumable::resume_later;
}
]])

# Sets `refusal` to the reason why weft cannot use the headers in `folders`, or to nothing. It takes
# folders because try_compile cannot use the target of a CAF that is a subproject.
function(_weft_probe_caf folders refusal)
  set(${refusal} "" PARENT_SCOPE)
  # A pass is remembered until the probe or a header changes. A failure is tried again.
  set(inputs "${_caf_probe}")
  set(has_headers FALSE)
  foreach(folder IN LISTS folders)
    file(GLOB headers "${folder}/caf/*.hpp")
    foreach(header IN LISTS headers)
      file(MD5 "${header}" sum)
      string(APPEND inputs "${sum}")
      set(has_headers TRUE)
    endforeach()
  endforeach()
  string(MD5 inputs "${inputs}")
  # A package manager's target may name its folders only at build time, and a host may be all C.
  if(NOT has_headers OR NOT CMAKE_CXX_COMPILER_LOADED OR inputs STREQUAL "${WEFT_CAF_THAT_PASSED}")
    return()
  endif()

  if(NOT CAF_FIND_QUIETLY)
    message(STATUS "Checking that weft compiles with CAF ${CAF_VERSION}")
  endif()
  set(work "${CMAKE_BINARY_DIR}/CMakeFiles/weft_caf_probe")
  set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
  file(WRITE "${work}/probe.cpp" "${_caf_probe}")
  try_compile(_weft_caf_compiles "${work}" "${work}/probe.cpp" CXX_STANDARD 20 COMPILE_DEFINITIONS -w
    CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${folders}" OUTPUT_VARIABLE said)
  file(WRITE "${work}/probe.log" "${said}")
  if(_weft_caf_compiles)
    set(WEFT_CAF_THAT_PASSED "${inputs}" CACHE INTERNAL "A checksum of CAF's headers and the probe")
  else()
    list(GET folders 0 folder)
    set(${refusal} "weft cannot compile with the CAF in ${folder}, which calls itself ${CAF_VERSION}. \
weft works with the releases 0.17 and 1.1 of CAF, and not with its main branch. Use one of those in \
a fresh build folder: Debian's libcaf-dev, or 1.1 with CAF_ROOT set to its prefix. The compiler's \
errors are in ${work}/probe.log." PARENT_SCOPE)
  endif()
  unset(_weft_caf_compiles CACHE)
endfunction()

if(NOT TARGET CAF::core)
  find_package(CAF 1.0 CONFIG QUIET)
endif()

if(TARGET CAF::core)
  set(_caf_required CAF_VERSION)
  get_target_property(_caf_headers CAF::core INTERFACE_INCLUDE_DIRECTORIES)
  string(REGEX REPLACE "\\$<BUILD_INTERFACE:([^<>]*)>" "\\1" _caf_headers "${_caf_headers}")
  string(GENEX_STRIP "${_caf_headers}" _caf_headers)
else()
  find_path(CAF_INCLUDE_DIR caf/actor_system.hpp)
  find_library(CAF_CORE_LIBRARY caf_core)
  set(_caf_required CAF_CORE_LIBRARY CAF_INCLUDE_DIR CAF_VERSION)
  set(_caf_headers "${CAF_INCLUDE_DIR}")
endif()

# The first spelling is that of 1.x, and the second that of 0.x.
foreach(_caf_folder IN LISTS _caf_headers)
  foreach(_caf_header IN ITEMS detail/build_config.hpp config.hpp)
    if(NOT CAF_VERSION AND EXISTS "${_caf_folder}/caf/${_caf_header}")
      file(READ "${_caf_folder}/caf/${_caf_header}" _caf_text)
      if(_caf_text MATCHES "#define CAF_VERSION_STR \"([0-9.]+)\"")
        set(CAF_VERSION "${CMAKE_MATCH_1}")
      elseif(_caf_text MATCHES "#define CAF_VERSION ([0-9][0-9])0?([0-9]+)")
        set(CAF_VERSION "0.${CMAKE_MATCH_1}.${CMAKE_MATCH_2}")
      endif()
    endif()
  endforeach()
endforeach()
string(REGEX MATCH "^[0-9]+" CAF_VERSION_MAJOR "${CAF_VERSION}")

set(_caf_advice "On Debian, install libcaf-dev. For CAF 1.x, set CAF_ROOT to its prefix.")
_weft_probe_caf("${_caf_headers}" _caf_refusal)
if(_caf_refusal)
  list(APPEND _caf_required CAF_THAT_WEFT_SUPPORTS) # Never set.
  set(_caf_advice "${_caf_refusal}")
  if(CAF_FIND_QUIETLY) # Or weft's package config would only say that there is no CAF.
    message(NOTICE "${_caf_refusal}")
  endif()
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(CAF REQUIRED_VARS ${_caf_required} VERSION_VAR CAF_VERSION
  REASON_FAILURE_MESSAGE "${_caf_advice}")

if(CAF_FOUND AND NOT TARGET CAF::core)
  add_library(CAF::core UNKNOWN IMPORTED)
  set_target_properties(CAF::core PROPERTIES
    IMPORTED_LOCATION "${CAF_CORE_LIBRARY}" INTERFACE_INCLUDE_DIRECTORIES "${CAF_INCLUDE_DIR}")
endif()
