weft_test_program(security
  SOURCES certificate_test.cpp guest_test.cpp key_test.cpp limit_test.cpp link_test.cpp
  LIBRARIES weft_api weft_strict_verbs)

foreach(suite IN ITEMS certificates guests keys limits)
  weft_suite(security ${suite} LABELS security)
endforeach()
weft_suite(security links LABELS security TRANSPORTS shm tcp verbs ud)
