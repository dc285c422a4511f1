#include <future>

#include <boost/test/unit_test.hpp>

#include "memory/pages.hpp"
#include "memreg/region_table.hpp"
#include "support/environment.hpp"

namespace weft::test {
namespace {

/// Runs `meanwhile` on another thread while it pins or unpins, and counts the times it finished.
struct slow_device final : detail::pinner {
  struct slow_pin final : detail::pin {
    ~slow_pin() override { owner->stall(); }
    slow_device* owner = nullptr;
  };

  result<std::unique_ptr<detail::pin>> pin_memory(detail::address_range /*range*/,
                                                  bool /*writable*/) override {
    stall();
    auto made = std::make_unique<slow_pin>();
    made->owner = this;
    return made;
  }

  void stall() {
    others.push_back(std::async(std::launch::async, meanwhile));
    finished += others.back().wait_for(patience()) == std::future_status::ready ? 1 : 0;
  }

  std::function<void()> meanwhile;
  std::vector<std::future<void>> others;
  int finished = 0;
};

BOOST_AUTO_TEST_SUITE(region_tables)

BOOST_AUTO_TEST_CASE(transfers_do_not_wait_for_a_device_that_comes_or_goes) {
  const auto memory = pages{page};
  auto table = detail::region_table{{.keys = std::make_shared<detail::key_space>(domain_options{}),
                                     .devices = {},
                                     .counters = std::make_shared<detail::memory_counters>()}};
  must(table.add(std::make_shared<detail::region_memory>(detail::region_memory{memory.bytes()}), {},
                 nullptr));
  const auto device = std::make_shared<slow_device>();
  device->meanwhile = [&] { std::ignore = table.find_mappable(memory.bytes()); };

  table.add_device(device);
  BOOST_TEST((table.find_pin(*device, memory.bytes(), false) != nullptr));
  table.forget_device(*device);
  BOOST_TEST((table.find_pin(*device, memory.bytes(), false) == nullptr));
  BOOST_TEST(device->finished == 2);
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
