# Read by cpack. Without dpkg-shlibdeps it would make packages that lack their dependencies.
find_program(WEFT_SHLIBDEPS dpkg-shlibdeps)
find_program(WEFT_FILE file)
if(CPACK_GENERATOR STREQUAL "DEB" AND NOT (WEFT_SHLIBDEPS AND WEFT_FILE))
  message(FATAL_ERROR "Making the packages needs dpkg-shlibdeps and file: install dpkg-dev and file.")
endif()
