# Installing without pip: where the package goes, and the metadata by which Dask finds its backend.
include(GNUInstallDirs)

set(WEFT_PYTHON_DESTINATION "" CACHE STRING
  "Where the Python package goes, from the prefix; by default where that Python looks")

# Debian's Python looks in lib/python3/dist-packages under /usr, and in lib/python3.N/dist-packages
# under /usr/local. Any other looks in lib/python3.N/site-packages.
cmake_path(GET Python_SITEARCH FILENAME leaf)
if(WEFT_PYTHON_DESTINATION)
  set(folder "${WEFT_PYTHON_DESTINATION}")
else()
  set(folder "lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/${leaf}")
endif()
# The prefix is known only when installing, and cpack's is /usr.
install(CODE "
  set(weft_site \"${folder}\")
  if(CMAKE_INSTALL_PREFIX MATCHES \"/usr/?$\" AND \"${leaf}${WEFT_PYTHON_DESTINATION}\" STREQUAL dist-packages)
    set(weft_site lib/python3/dist-packages)
  endif()" COMPONENT python)
set(destination "\${weft_site}")

file(RELATIVE_PATH to_library "/prefix/${folder}/weft" "/prefix/${CMAKE_INSTALL_LIBDIR}")
set_target_properties(weft_python PROPERTIES INSTALL_RPATH "$ORIGIN/${to_library}")

set(metadata "${tree}/weft-${PROJECT_VERSION}.dist-info")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  "${PROJECT_SOURCE_DIR}/pyproject.toml" write_metadata.py)
execute_process(COMMAND_ERROR_IS_FATAL ANY
  COMMAND "${Python_EXECUTABLE}" -B "${CMAKE_CURRENT_SOURCE_DIR}/write_metadata.py"
    "${PROJECT_SOURCE_DIR}/pyproject.toml" "${PROJECT_VERSION}" "${metadata}")
install(DIRECTORY "${metadata}" DESTINATION "${destination}" COMPONENT python)
