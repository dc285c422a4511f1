#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include <rdma/fi_eq.h>
#include <boost/circular_buffer.hpp>

#include <weft/endpoint.hpp>

#include "attributes.hpp"
#include "domain.hpp"
#include "waitable.hpp"

namespace weft::libfabric {

/// Every format of entry is a prefix of the tagged one.
struct queue_entry {
  fi_cq_tagged_entry seen{};
  fi_addr_t source = FI_ADDR_NOTAVAIL;
};

struct failed_entry : queue_entry {
  int code = 0;
  std::size_t overflow = 0;
  std::string text{};
  /// The first read that reaches it returns its code, and not -FI_EAVAIL. That is for an entry with
  /// no context, which MPI libraries would follow as a request.
  bool fails_a_read = false;
};

/// fi_cq(3). It grows and never overruns: once it is full, new operations and peers' remote data
/// wait for the program to read it.
class completion_queue final : public waitable {
public:
  [[nodiscard]] static int open(fid_domain* parent, fi_cq_attr* attr, fid_cq** opened,
                                void* context);

  completion_queue(domain& parent, const fi_cq_attr& attr, void* context);

  [[nodiscard]] const domain& parent() const noexcept { return *domain_; }

  /// Relaxed: the limit is a soft one.
  [[nodiscard]] bool is_full() const noexcept {
    return unread_.load(std::memory_order_relaxed) >= limit_;
  }

  void add(const queue_entry& entry);
  void add_failure(failed_entry entry);

  /// For a peer whose operation has added an entry: pauses its delivery for as long as this is
  /// full.
  void push_back_on(const weft::endpoint& peer);

private:
  struct queued_failure {
    failed_entry entry;
    std::uint64_t successes_before = 0;
  };

  ssize_t read(void* entries, std::size_t count) { return read_from(entries, count, nullptr); }
  ssize_t read_from(void* entries, std::size_t count, fi_addr_t* sources);
  ssize_t read_error(fi_cq_err_entry* entry, std::uint64_t flags);
  ssize_t wait_and_read(void* entries, std::size_t count, const void* condition, int timeout_ms);
  ssize_t wait_and_read_from(void* entries, std::size_t count, fi_addr_t* sources,
                             const void* condition, int timeout_ms);
  int signal();

  // Under the mutex.
  bool has_news() override;
  ssize_t take(void* entries, std::size_t count, fi_addr_t* sources);
  void note_change();

  facade<fid_cq> facade_;
  use<domain> domain_;
  fi_cq_format format_;
  std::size_t limit_;
  std::atomic<std::size_t> unread_{0};          ///< Written under the mutex.
  std::atomic<bool> has_just_delivered_{false}; ///< Only a hint, so it is relaxed.

  // Under the mutex.
  boost::circular_buffer<queue_entry> successes_;
  std::uint64_t successes_read_ = 0;
  std::deque<queued_failure> failures_;
  std::array<char, max_error_text_bytes> error_text_{}; ///< Lent until the next fi_cq_readerr.
  std::vector<weft::endpoint> paused_;
  bool is_signalled_ = false;
};

} // namespace weft::libfabric
