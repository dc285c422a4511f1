// Pulls scattered pages with UCX as `weft bench --test get --ranges` does with weft, since
// ucx_perftest gets one buffer again and again. It prints how many times a second it pulls all.

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#include <fmt/core.h>
#include <ucp/api/ucp.h>

#include "../../cli/page_shuffle.hpp"
#include "process_pair.hpp"

namespace {

using weft::bench::process_pair;

void check(ucs_status_t status, const char* call) {
  if (status != UCS_OK) {
    throw std::runtime_error{fmt::format("{}: {}", call, ucs_status_string(status))};
  }
}

/// A worker with registered memory, and an endpoint that notices its peer's failure, as `-e` has
/// it. The process ends with it, so it frees nothing.
class ucx_end {
public:
  /// With `allocated`, UCX provides the memory, and may then share it.
  ucx_end(const process_pair& processes, std::size_t size, bool allocated)
      : heap_(allocated ? 0 : size) {
    auto features = ucp_params_t{};
    features.field_mask = UCP_PARAM_FIELD_FEATURES;
    features.features = UCP_FEATURE_RMA;
    check(ucp_init(&features, nullptr, &context_), "ucp_init");
    const auto single_threaded = ucp_worker_params_t{};
    check(ucp_worker_create(context_, &single_threaded, &worker_), "ucp_worker_create");
    map(size, allocated);
    meet(processes);
  }

  /// Starts a get for each page, and waits for all.
  void pull(const weft::cli::page_shuffle& shuffle, std::size_t page_bytes) {
    auto options = ucp_request_param_t{};
    options.op_attr_mask = UCP_OP_ATTR_FIELD_MEMH;
    options.memh = memory_;
    for (const auto& page : shuffle.pages()) {
      auto* request = ucp_get_nbx(endpoint_, bytes_ + page.target_offset, page_bytes,
                                  peer_address_ + page.source_offset, peer_key_, &options);
      check(UCS_PTR_IS_ERR(request) ? UCS_PTR_STATUS(request) : UCS_OK, "ucp_get_nbx");
      if (request != nullptr) {
        ucp_request_free(request);
        progress();
      }
    }
    const auto none = ucp_request_param_t{};
    auto* flush = ucp_ep_flush_nbx(endpoint_, &none);
    if (UCS_PTR_IS_PTR(flush)) {
      while (ucp_request_check_status(flush) == UCS_INPROGRESS) {
        progress();
      }
      check(ucp_request_check_status(flush), "ucp_ep_flush_nbx");
      ucp_request_free(flush);
    }
  }

  void progress() { ucp_worker_progress(worker_); }

  [[nodiscard]] std::span<std::byte> bytes(std::size_t size) const noexcept {
    return {bytes_, size};
  }

private:
  void map(std::size_t size, bool allocated) {
    auto wanted = ucp_mem_map_params_t{};
    wanted.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                        UCP_MEM_MAP_PARAM_FIELD_FLAGS;
    wanted.address = heap_.data();
    wanted.length = size;
    wanted.flags = allocated ? UCP_MEM_MAP_ALLOCATE : 0;
    check(ucp_mem_map(context_, &wanted, &memory_), "ucp_mem_map");
    auto mapped = ucp_mem_attr_t{};
    mapped.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS;
    check(ucp_mem_query(memory_, &mapped), "ucp_mem_query");
    bytes_ = static_cast<std::byte*>(mapped.address);
  }

  void meet(const process_pair& processes) {
    ucp_address_t* address = nullptr;
    void* key = nullptr;
    std::size_t size = 0;
    check(ucp_worker_get_address(worker_, &address, &size), "ucp_worker_get_address");
    const auto their_address = processes.swap({reinterpret_cast<const char*>(address), size});
    auto peer = ucp_ep_params_t{};
    peer.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE;
    peer.address = reinterpret_cast<const ucp_address_t*>(their_address.data());
    peer.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    check(ucp_ep_create(worker_, &peer, &endpoint_), "ucp_ep_create");
    check(ucp_rkey_pack(context_, memory_, &key, &size), "ucp_rkey_pack");
    const auto their_key = processes.swap({static_cast<const char*>(key), size});
    check(ucp_ep_rkey_unpack(endpoint_, their_key.data(), &peer_key_), "ucp_ep_rkey_unpack");
    peer_address_ =
        std::stoull(processes.swap(std::to_string(reinterpret_cast<std::uintptr_t>(bytes_))));
  }

  std::vector<std::byte> heap_;
  std::byte* bytes_ = nullptr;
  ucp_context_h context_ = nullptr;
  ucp_worker_h worker_ = nullptr;
  ucp_mem_h memory_ = nullptr;
  ucp_ep_h endpoint_ = nullptr;
  ucp_rkey_h peer_key_ = nullptr;
  std::uint64_t peer_address_ = 0;
};

} // namespace

int main(int argc, char** argv) try {
  const auto arguments = weft::bench::arguments_of(
      argc, argv, 6, "heap|allocated PAGE_BYTES PAGES COUNT SERVER_CORE CLIENT_CORE");
  const auto page_bytes = std::stoul(arguments[2]);
  const auto shuffle = weft::cli::page_shuffle{std::stoul(arguments[3]), page_bytes};
  const auto size = shuffle.pages().size() * page_bytes;
  const auto processes = process_pair{arguments[5], arguments[6]};
  auto end = ucx_end{processes, size, arguments[1] == "allocated" && !processes.is_client()};
  constexpr auto served = std::byte{1};
  std::ranges::fill(end.bytes(size), processes.is_client() ? std::byte{} : served);
  std::ignore = processes.swap("ready");
  if (processes.is_client()) {
    const auto each_s = weft::bench::seconds_each(std::stoul(arguments[4]), [&](std::size_t count) {
      for (; count > 0; --count) {
        end.pull(shuffle, page_bytes);
      }
    });
    if (!std::ranges::all_of(end.bytes(size), [](std::byte each) { return each == served; })) {
      throw std::runtime_error{"a page did not arrive"};
    }
    fmt::print("{}\n", 1 / each_s);
  }
  while (!processes.is_client() && !processes.is_awaited()) {
    for (int count = 0; count < 10'000; ++count) {
      end.progress();
    }
  }
  std::ignore = processes.swap("done");
  return 0;
} catch (const std::exception& failure) {
  fmt::print(stderr, "bench_ucx_pages: {}\n", failure.what());
  return 1;
}
