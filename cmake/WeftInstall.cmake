# The install rules. What they write names no prefix, so the installed tree can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Each install component is a Debian package. `library` is what a linked program needs to run.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME development)

set(config_folder "${CMAKE_INSTALL_LIBDIR}/cmake/weft")
set(staging "${PROJECT_BINARY_DIR}/package")

set_target_properties(weft_headers PROPERTIES EXPORT_NAME headers)
set_target_properties(weft_caf PROPERTIES EXPORT_NAME caf)
# With the link path, a CAF outside the system's folders is still found at run time.
set_target_properties(weft_shared PROPERTIES EXPORT_NAME weft INSTALL_RPATH_USE_LINK_PATH ON)

if(TARGET weft_cli)
  set_target_properties(weft_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS weft_cli)
endif()
if(TARGET weft_libfabric)
  install(TARGETS weft_libfabric
    LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/libfabric" COMPONENT provider)
endif()
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/weft" "${PROJECT_BINARY_DIR}/include/weft"
  TYPE INCLUDE FILES_MATCHING PATTERN "*.hpp" PATTERN "*.h")

# One export for each component of find_package, so that a host needs only the dependencies of
# those it asks for.
install(TARGETS weft_headers weft_shared EXPORT weft-shared
  LIBRARY COMPONENT library NAMELINK_COMPONENT development
  INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(TARGETS weft_static EXPORT weft-static)
install(TARGETS weft_caf EXPORT weft-caf)
foreach(component IN ITEMS shared static caf)
  install(EXPORT weft-${component} NAMESPACE weft:: FILE ${component}-targets.cmake
    DESTINATION "${config_folder}")
endforeach()

if(CAF_DIR)
  set(caf_hint "${CAF_DIR}")
endif()
configure_file("${CMAKE_CURRENT_LIST_DIR}/weft-config.cmake.in" "${staging}/weft-config.cmake" @ONLY)
write_basic_package_version_file("${staging}/weft-config-version.cmake"
  COMPATIBILITY AnyNewerVersion)
install(FILES "${staging}/weft-config.cmake" "${staging}/weft-config-version.cmake"
  "${CMAKE_CURRENT_LIST_DIR}/FindCAF.cmake" "${CMAKE_CURRENT_LIST_DIR}/FindIBVerbs.cmake"
  DESTINATION "${config_folder}")

block()
  file(RELATIVE_PATH pkgconfig_to_headers
    "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  set(caf_flags -lcaf_core)
  get_target_property(caf_is_imported CAF::core IMPORTED)
  if(caf_is_imported)
    get_target_property(caf_library CAF::core LOCATION)
    cmake_path(GET caf_library PARENT_PATH caf_folder)
    if(NOT caf_folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
      set(caf_flags "-L${caf_folder} -Wl,-rpath,${caf_folder} -lcaf_core")
    endif()
  endif()
  configure_file("${CMAKE_CURRENT_LIST_DIR}/weft.pc.in" "${staging}/weft.pc" @ONLY)
endblock()
install(FILES "${staging}/weft.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
