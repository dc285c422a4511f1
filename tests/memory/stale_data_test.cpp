#include <fcntl.h>
#include <malloc.h>

#include <cstdlib>

#include <boost/test/data/test_case.hpp>
#include <boost/test/unit_test.hpp>

#include "memory/late_reader.hpp"
#include "memory/transfers.hpp"
#include "support/device_features.hpp"
#include "unit/faulty_environment.hpp"

// Real registrations and real transfers. Each fault is also tried with its guard taken out, to show
// that the old bytes would then arrive.

namespace weft::test {
namespace {

constexpr std::size_t transfer_bytes = 256 * kib;

enum class guards : std::uint8_t { all, no_invalidation, no_probe };

class weakened_queue final : public detail::watch_queue {
public:
  weakened_queue(std::unique_ptr<watch_queue> real, guards left)
      : real_{std::move(real)}, left_{left} {}

  result<watch_id> add(detail::address_range range, std::uint64_t cookie) override {
    return real_->add(range, cookie);
  }

  std::optional<unmap_event> take() override {
    return left_ == guards::no_invalidation ? std::nullopt : real_->take();
  }

  bool may_have_event(detail::address_range range) override { return real_->may_have_event(range); }
  void remove(watch_id id) override { real_->remove(id); }
  [[nodiscard]] std::size_t watches() const noexcept override { return real_->watches(); }
  [[nodiscard]] bool settled() const noexcept override {
    return left_ == guards::no_probe || real_->settled();
  }
  [[nodiscard]] const detail::doorbell& bell() const noexcept override { return real_->bell(); }

private:
  std::unique_ptr<watch_queue> real_;
  guards left_;
};

/// One node whose buffer is under test, sending from it or receiving into it.
struct stale_rig {
  /// Without windows only a receive goes through the cache.
  stale_rig(guards left, bool sending)
      : left_{left}, sending_{sending && ports_have("memory windows")} {}

  bool arrives(std::span<std::byte> buffer) {
    return sending_ ? link_.arrives(buffer, steady_.bytes())
                    : link_.arrives(steady_.bytes(), buffer);
  }

  /// Has `buffer` cached, and shows that it is.
  void warm(std::span<std::byte> buffer) {
    BOOST_TEST(arrives(buffer));
    BOOST_TEST(arrives(buffer));
    BOOST_TEST(tested.metric("weft_cache_hits_total") == 1U);
  }

private:
  result<std::unique_ptr<detail::watch_queue>> open_watches() {
    return std::make_unique<weakened_queue>(must(detail::open_watch_queue(reader.source())), left_);
  }

  guards left_;
  bool sending_;
  pages steady_{transfer_bytes};
  detail::fault_plan plan_{.open_watches = [this] { return open_watches(); }};

public:
  late_reader reader;
  node tested{must(detail::start_with_faults(one_port_options(), plan_))};

private:
  node other_;
  transfers link_{sending_ ? tested : other_, sending_ ? other_ : tested};
};

const auto replacements = std::map<std::string, std::function<void(std::span<std::byte>)>>{
    {"munmap",
     [](auto bytes) {
       munmap(bytes.data(), bytes.size());
       pages::map(bytes.data(), bytes.size(), MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE);
     }},
    {"MAP_FIXED", pages::map_over},
    {"mremap",
     [](auto bytes) {
       auto* fresh = pages::map(nullptr, bytes.size(), MAP_PRIVATE | MAP_ANONYMOUS);
       mremap(fresh, bytes.size(), bytes.size(), MREMAP_MAYMOVE | MREMAP_FIXED, bytes.data());
     }},
    {"MADV_DONTNEED", [](auto bytes) { madvise(&bytes[7 * page], page, MADV_DONTNEED); }}};

const auto off_and_on = boost::unit_test::data::make({false, true});

BOOST_AUTO_TEST_SUITE(stale_data)

BOOST_DATA_TEST_CASE(the_new_pattern_arrives_exactly_if_invalidation_is_on,
                     boost::unit_test::data::make({"munmap", "MAP_FIXED", "mremap",
                                                   "MADV_DONTNEED"}) *
                         off_and_on * off_and_on,
                     how, invalidating, sending) {
  auto rig = stale_rig{invalidating ? guards::all : guards::no_invalidation, sending};
  const auto buffer = pages{transfer_bytes};
  rig.warm(buffer.bytes());
  replacements.at(how)(buffer.bytes());
  BOOST_TEST(rig.arrives(buffer.bytes()) == invalidating);
  BOOST_TEST(rig.tested.metric("weft_cache_invalidations_total") == (invalidating ? 1U : 0U));
}

BOOST_DATA_TEST_CASE(after_a_heap_trim_too, off_and_on, invalidating) {
  auto rig = stale_rig{invalidating ? guards::all : guards::no_invalidation, true};
  // The test moves the break as malloc does. With this much to spare, malloc leaves it alone.
  mallopt(M_TRIM_THRESHOLD, 1 << 30); // NOLINT(concurrency-mt-unsafe): only this thread uses brk.
  std::ignore = std::vector<byte_vector>(64, byte_vector(64 * kib));
  auto* const before = static_cast<std::byte*>(sbrk(0));
  auto* const start = before + (page - reinterpret_cast<std::uintptr_t>(before) % page);
  BOOST_TEST_REQUIRE(brk(start + transfer_bytes) == 0);
  rig.warm({start, transfer_bytes});
  BOOST_TEST_REQUIRE(sbrk(0) == start + transfer_bytes);
  BOOST_TEST_REQUIRE((brk(start) == 0 && brk(start + transfer_bytes) == 0));
  BOOST_TEST(rig.arrives({start, transfer_bytes}) == invalidating);
}

BOOST_DATA_TEST_CASE(with_the_reader_delayed_it_arrives_exactly_if_the_cache_probes,
                     off_and_on* off_and_on, probing, sending) {
  auto rig = stale_rig{probing ? guards::all : guards::no_probe, sending};
  const auto buffer = pages{transfer_bytes};
  rig.warm(buffer.bytes());
  rig.reader.replace_unnoticed(buffer.bytes());
  BOOST_TEST(rig.arrives(buffer.bytes()) == probing);
  rig.reader.catch_up();
  BOOST_TEST(rig.arrives(buffer.bytes()));
}

BOOST_AUTO_TEST_CASE(a_memfd_with_holes_punched_is_never_stale) {
  auto rig = stale_rig{guards::all, true};
  const auto file = detail::descriptor{memfd_create("test", MFD_CLOEXEC)};
  BOOST_TEST_REQUIRE(ftruncate(file.get(), transfer_bytes) == 0);
  const auto buffer = pages{transfer_bytes, MAP_SHARED, file.get()};
  for (int round = 0; round < 3; ++round) {
    BOOST_TEST(rig.arrives(buffer.bytes()));
    BOOST_TEST(fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 65536) == 0);
  }
  BOOST_TEST(rig.tested.metric("weft_pinned_bytes") == 0U);
}

BOOST_AUTO_TEST_CASE(unmapped_memory_is_unpinned_without_waiting_for_another_transfer) {
  auto rig = stale_rig{guards::all, true};
  auto buffer = pages{transfer_bytes};
  rig.warm(buffer.bytes());
  BOOST_TEST(rig.tested.metric("weft_pinned_bytes", {{"holder", "cache"}}) == transfer_bytes);
  buffer.unmap();
  eventually([&] { return rig.tested.metric("weft_pinned_bytes") == 0; });
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
