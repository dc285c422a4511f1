# `cpack` in the build folder makes a package for each component of WeftInstall.cmake:
#
#   libweft<soversion>_<version>_<architecture>.deb   the shared library
#   weft-libfabric_<version>_<architecture>.deb       the libfabric provider, if it is built
#   python3-weft_<version>_<architecture>.deb         the Python package, if it is built
#   weft-tools_<version>_<architecture>.deb           everything else
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_VENDOR "The weft project")
set(CPACK_PACKAGE_CONTACT "The weft project" CACHE STRING "The Maintainer field of the packages")
set(CPACK_STRIP_FILES ON)
set(CPACK_PROJECT_CONFIG_FILE "${CMAKE_CURRENT_LIST_DIR}/WeftPackageTools.cmake")
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_RELEASE 1)
# dpkg-shlibdeps adds what the binaries load.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ibverbs-providers)

set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME libweft${WEFT_SOVERSION})
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_LIBRARY_DESCRIPTION
  "A C++20 runtime whose sessions outlive broken links. This package has the
shared library.")
# So that a package that links weft gets its own dependency on the library's package.
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

# Release 0.1 was one package, `weft`, that held libweft.so.0 too. Upgrading that package would take
# the library from under its programs. So this one has another name, and takes over the other files.
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME weft-tools)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_REPLACES weft)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SECTION net)
set(CPACK_DEBIAN_DEVELOPMENT_DESCRIPTION
  "A C++20 runtime whose sessions outlive broken links. This package has the weft
command, the static library, the headers, and the files for CMake and
pkg-config.")
# The public headers include tl::expected.
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS
  "libweft${WEFT_SOVERSION} (= ${PROJECT_VERSION}-${CPACK_DEBIAN_PACKAGE_RELEASE}), libexpected-dev")
# For the static library, and the first for <weft/actors.hpp> too.
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SUGGESTS
  "libcaf-dev, libfmt-dev, libibverbs-dev, libssl-dev, libtomlplusplus-dev, prometheus-cpp-dev")

set(CPACK_DEBIAN_PROVIDER_PACKAGE_NAME weft-libfabric)
set(CPACK_DEBIAN_PROVIDER_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PROVIDER_DESCRIPTION
  "A C++20 runtime whose sessions outlive broken links. This package has its
libfabric provider, on which MPI programs run unchanged.")
set(CPACK_DEBIAN_PROVIDER_PACKAGE_DEPENDS
  "libweft${WEFT_SOVERSION} (= ${PROJECT_VERSION}-${CPACK_DEBIAN_PACKAGE_RELEASE})")

if(TARGET weft_python)
  set(CPACK_DEBIAN_PYTHON_PACKAGE_NAME python3-weft)
  set(CPACK_DEBIAN_PYTHON_PACKAGE_SECTION python)
  set(CPACK_DEBIAN_PYTHON_DESCRIPTION
    "A C++20 runtime whose sessions outlive broken links. This package has its
Python interface, and a comm backend for Dask.")
  math(EXPR next_python "${Python_VERSION_MINOR} + 1")
  set(CPACK_DEBIAN_PYTHON_PACKAGE_DEPENDS "${CPACK_DEBIAN_PROVIDER_PACKAGE_DEPENDS}, \
python3 (>= 3.${Python_VERSION_MINOR}~), python3 (<< 3.${next_python})")
  set(CPACK_DEBIAN_PYTHON_PACKAGE_SUGGESTS "python3-distributed, python3-numpy")
endif()

set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS "${PROJECT_BINARY_DIR}")

include(CPack)
