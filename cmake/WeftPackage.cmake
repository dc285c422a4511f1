# `cpack` in the build folder makes weft_<version>_<architecture>.deb.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_VENDOR "The weft project")
set(CPACK_PACKAGE_CONTACT "The weft project" CACHE STRING "The Maintainer field of the package")
set(CPACK_STRIP_FILES ON)
set(CPACK_PROJECT_CONFIG_FILE "${CMAKE_CURRENT_LIST_DIR}/WeftPackageTools.cmake")
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "A C++20 runtime whose sessions outlive broken links. This package has the weft
command, the shared and static libraries, the headers, and the files for CMake
and pkg-config.")

# dpkg-shlibdeps adds what the binaries load. The public headers include tl::expected.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS libexpected-dev)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ibverbs-providers)
# For the static library, and the first for <weft/actors.hpp> too.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
  "libcaf-dev, libfmt-dev, libibverbs-dev, libssl-dev, libtomlplusplus-dev, prometheus-cpp-dev")

# So that a package that links weft gets its own dependency on it.
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

include(CPack)
