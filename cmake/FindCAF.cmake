# Finds the C++ Actor Framework and defines CAF::core and CAF_VERSION. CAF 1.x has a CMake config,
# which comes first; Debian's 0.17 has none.
if(NOT TARGET CAF::core)
  find_package(CAF 1.0 CONFIG QUIET)
endif()

if(TARGET CAF::core)
  set(_caf_required CAF_VERSION)
  if(NOT CAF_VERSION)
    get_target_property(_caf_headers CAF::core INTERFACE_INCLUDE_DIRECTORIES)
  endif()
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

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(CAF REQUIRED_VARS ${_caf_required} VERSION_VAR CAF_VERSION
  REASON_FAILURE_MESSAGE "On Debian, install libcaf-dev. For CAF 1.x, set CAF_ROOT to its prefix.")

if(CAF_FOUND AND NOT TARGET CAF::core)
  add_library(CAF::core UNKNOWN IMPORTED)
  set_target_properties(CAF::core PROPERTIES
    IMPORTED_LOCATION "${CAF_CORE_LIBRARY}" INTERFACE_INCLUDE_DIRECTORIES "${CAF_INCLUDE_DIR}")
endif()
