if(NOT CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  message(FATAL_ERROR "The fuzzers need Clang and its sanitizers; use `cmake --preset fuzz`")
endif()

find_package(OpenSSL 3.0 REQUIRED)

add_library(weft_fuzz_targets OBJECT
  addresses.cpp
  datagrams.cpp
  descriptors.cpp
  envelopes.cpp
  frames.cpp
  greeting.cpp
  keys.cpp
  main.cpp
  mutator.cpp
  no_cache.cpp
  ring.cpp
  script.cpp
  services.cpp
  stories.cpp
  subject.cpp
  tls_peer.cpp)
target_include_directories(weft_fuzz_targets PUBLIC "${PROJECT_SOURCE_DIR}" PRIVATE ..)
target_link_libraries(weft_fuzz_targets PUBLIC weft_headers Boost::headers fmt::fmt)
target_compile_definitions(weft_fuzz_targets PUBLIC $<$<BOOL:${WEFT_CHECK_INVARIANTS}>:WEFT_CHECK_INVARIANTS>)

# Only what the targets reach, and as one unit: the whole layers take twice as long to compile.
set(reached
  api/metadata.cpp
  base/address.cpp
  base/assert.cpp
  base/bytes.cpp
  base/error.cpp
  base/exhaustion.cpp
  base/failure.cpp
  base/fork.cpp
  base/small_file.cpp
  base/text.cpp
  bindings/caf/envelope.cpp
  bindings/libfabric/socket_address.cpp
  memreg/address_space.cpp
  memreg/key_space.cpp
  memreg/mapping.cpp
  memreg/memory_traits.cpp
  memreg/region_descriptor.cpp
  memreg/region_table.cpp
  memreg/shared_region.cpp
  services/stream_frames.cpp
  services/trace.cpp
  transport/control_channel.cpp
  transport/datagram_link.cpp
  transport/stream_codec.cpp
  transport/protocol/bulk_in.cpp
  transport/protocol/bulk_out.cpp
  transport/protocol/datagram_stream.cpp
  transport/protocol/deferred_in.cpp
  transport/protocol/frame_log.cpp
  transport/protocol/handshake.cpp
  transport/protocol/inbound.cpp
  transport/protocol/outbound.cpp
  transport/protocol/requests.cpp
  transport/protocol/session.cpp
  transport/protocol/status_pages.cpp
  transport/protocol/stream_decoder.cpp
  transport/protocol/stream_encoder.cpp
  transport/shm/bulk_receiver.cpp
  transport/shm/bulk_sender.cpp
  transport/shm/rendezvous.cpp
  transport/shm/shared_slots.cpp
  transport/shm/shm_link.cpp
  transport/tls/cluster_key.cpp
  transport/tls/credentials.cpp
  transport/tls/openssl.cpp
  transport/tls/tls_session.cpp
  transport/verbs/rdma_address.cpp)
list(TRANSFORM reached PREPEND "${PROJECT_SOURCE_DIR}/")

add_executable(weft_fuzz ${reached})
target_link_libraries(weft_fuzz PRIVATE weft_fuzz_targets OpenSSL::SSL Threads::Threads)
target_link_options(weft_fuzz PRIVATE -fsanitize=fuzzer)

set_target_properties(weft_fuzz weft_fuzz_targets PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
weft_warnings(weft_fuzz_targets)
# Only paths through weft are to count as new. Optimising the rigs would cost more than it saves.
target_compile_options(weft_fuzz_targets PRIVATE -O0 -fno-sanitize=fuzzer-no-link)
