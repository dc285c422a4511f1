# The Python package. Its native half is a host of weft like any other.
#
# In the build folder, python/ is ready for PYTHONPATH.
set(tree "${PROJECT_BINARY_DIR}/python")

Python_add_library(weft_python MODULE WITH_SOABI
  native/buffers.cpp native/endpoint.cpp native/interpreter.cpp native/matching.cpp
  native/memory.cpp native/module.cpp native/node.cpp native/operation.cpp native/reader.cpp
  native/runtime.cpp)
set_target_properties(weft_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "${tree}/weft"
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
  UNITY_BUILD ${WEFT_AMALGAMATE} UNITY_BUILD_BATCH_SIZE 0)
target_compile_definitions(weft_python PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_python PRIVATE pybind11::headers Boost::headers Threads::Threads)
target_link_options(weft_python PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
weft_warnings(weft_python)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  weft/*.py weft/*.pyi weft/py.typed)
file(MAKE_DIRECTORY "${tree}/weft/dask")
foreach(source IN LISTS sources)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/${source}" "${tree}/${source}" SYMBOLIC)
endforeach()

if(SKBUILD)
  target_link_libraries(weft_python PRIVATE weft_static)
  set_target_properties(weft_python PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  set(destination .)
else()
  target_link_libraries(weft_python PRIVATE weft_shared)
  include(site.cmake)
endif()

install(TARGETS weft_python LIBRARY DESTINATION "${destination}/weft" COMPONENT python)
install(DIRECTORY weft DESTINATION "${destination}" COMPONENT python PATTERN __pycache__ EXCLUDE)
