find_package(IBVerbs REQUIRED)

weft_layer(transport
  control_channel.cpp
  epoll_reactor.cpp
  system_environment.cpp
  protocol/bulk_in.cpp
  protocol/bulk_out.cpp
  protocol/connection_table.cpp
  protocol/frame_log.cpp
  protocol/handshake.cpp
  protocol/inbound.cpp
  protocol/outbound.cpp
  protocol/requests.cpp
  protocol/session.cpp
  protocol/stream_decoder.cpp
  protocol/stream_encoder.cpp
  shm/borrower.cpp
  shm/lender.cpp
  shm/rendezvous.cpp
  shm/shm_link.cpp
  shm/shm_port.cpp
  tcp/resolver.cpp
  tcp/socket_network.cpp
  tcp/stream_port.cpp
  verbs/device.cpp
  verbs/piece_exposer.cpp
  verbs/piece_reader.cpp
  verbs/queue_pair.cpp
  verbs/rdma_address.cpp
  verbs/verbs_link.cpp
  verbs/verbs_port.cpp)
target_link_libraries(weft_transport PUBLIC weft_memreg weft_metrics PRIVATE IBVerbs::ibverbs)
