# Defines Libfabric::fabric. A provider needs fi_prov.h, which libfabric installs from 1.17.
find_path(Libfabric_INCLUDE_DIR rdma/providers/fi_prov.h)
find_library(Libfabric_LIBRARY fabric)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Libfabric REQUIRED_VARS Libfabric_LIBRARY Libfabric_INCLUDE_DIR)

if(Libfabric_FOUND AND NOT TARGET Libfabric::fabric)
  add_library(Libfabric::fabric UNKNOWN IMPORTED)
  set_target_properties(Libfabric::fabric PROPERTIES
    IMPORTED_LOCATION "${Libfabric_LIBRARY}" INTERFACE_INCLUDE_DIRECTORIES "${Libfabric_INCLUDE_DIR}")
endif()
