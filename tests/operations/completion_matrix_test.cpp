#include <poll.h>

#include <boost/test/data/test_case.hpp>
#include <boost/test/unit_test.hpp>

#include "operations/rig.hpp"

namespace weft::test {
namespace {

namespace data = boost::unit_test::data;

constexpr std::size_t per_step = 3;
constexpr std::size_t batch_limit = 2;
constexpr std::size_t matrix_credits = 5;
constexpr std::size_t stride = 64;

/// One cell of the matrix. Its functions are the oracle, written from the rules and not the code.
struct cell {
  [[nodiscard]] bool has_queue() const { return mode != "counter"; }
  [[nodiscard]] bool has_counter() const { return mode != "queue"; }
  [[nodiscard]] bool is_received() const { return operation == "message" || operation == "tagged"; }
  [[nodiscard]] bool spends_receive() const { return operation == "put spending a receive"; }
  [[nodiscard]] bool has_remote_data() const {
    return operation == "put with data" || spends_receive();
  }
  [[nodiscard]] std::size_t length() const { return operation == "atomic" ? 8 : 40; }

  [[nodiscard]] bool call_reports() const {
    return bound == "plain" || form == "asks" || (form != "declines" && bound == "default on");
  }

  [[nodiscard]] bool entry_at_initiator() const {
    return has_queue() && form != "inject" && call_reports();
  }

  [[nodiscard]] bool entry_at_target() const {
    return has_queue() && (has_remote_data() || (is_received() && call_reports()));
  }

  [[nodiscard]] bool counted_at_target() const {
    return is_received() || spends_receive() || (counts_remote && operation != "active message");
  }

  [[nodiscard]] std::uint32_t initiator_flags() const {
    using namespace entry_flag;
    return operation == "tagged"          ? send | tagged
           : operation == "get"           ? get
           : operation == "atomic"        ? atomic
           : operation.starts_with("put") ? put
                                          : send;
  }

  [[nodiscard]] std::uint32_t target_flags() const {
    using namespace entry_flag;
    return (is_received() || spends_receive() ? receive : 0) |
           (operation == "tagged" ? tagged : 0) |
           (has_remote_data() ? remote_put | remote_data : 0);
  }

  std::string operation;
  std::string bound;
  std::string mode;
  wait_object wait = wait_object::none;
  std::string form{};
  bool counts_remote = false;
};

/// One end's queue and counter.
struct reported_end {
  reported_end(const node& owner, const cell& of)
      : wait{of.wait},
        queue{of.has_queue() ? must(owner->open_completion_queue({8, wait})) : completion_queue{}},
        counter{of.has_counter() ? must(owner->open_counter(wait)) : completion_counter{}},
        rules{queue, counter, of.bound != "plain", of.bound == "default on", matrix_credits} {}

  static void await_readable(int descriptor) {
    auto ready = pollfd{descriptor, POLLIN, 0};
    BOOST_TEST_REQUIRE(poll(&ready, 1, static_cast<int>(patience().count() / 1'000'000)) == 1);
  }

  template <class Entry>
  [[nodiscard]] std::vector<Entry> collect(std::size_t count) const {
    auto all = std::vector<Entry>{};
    eventually([&] {
      if (all.size() < count && wait == wait_object::descriptor) {
        await_readable(queue.descriptor());
      } else if (all.size() < count && wait != wait_object::none) {
        must(queue.wait(patience()));
      }
      auto some = std::array<Entry, batch_limit + 1>{};
      const auto got = must(queue.read(std::span<Entry>{some.data(), batch_limit}));
      BOOST_TEST_REQUIRE((got <= batch_limit && some.back().context == 0));
      all.insert(all.end(), some.data(), some.data() + got);
      return all.size() >= count;
    });
    return all;
  }

  void await_count() const {
    if (wait == wait_object::none || wait == wait_object::descriptor) {
      eventually([&] {
        const bool reached = counter.read().successes >= counted;
        if (!reached && wait == wait_object::descriptor) {
          await_readable(counter.descriptor());
        }
        return reached;
      });
    } else {
      must(counter.wait(counted, patience()));
    }
  }

  /// Once everything has completed: there is no more than was expected.
  void check_rest() const {
    auto one = std::array<context_entry, 1>{};
    BOOST_TEST((!queue || must(queue.read<context_entry>(one)) == 0U));
    BOOST_TEST(counter.read().successes == (counter ? counted : 0U));
    BOOST_TEST(counter.read().errors == 0U);
  }

  wait_object wait;
  completion_queue queue;
  completion_counter counter;
  binding rules;
  std::uint64_t counted = 0;
};

template <class Entry>
void check_entry(const Entry& got, const tagged_entry& wanted) {
  BOOST_TEST(got.context == wanted.context);
  if constexpr (std::derived_from<Entry, msg_entry>) {
    BOOST_TEST(got.flags == wanted.flags);
    BOOST_TEST(got.length == wanted.length);
  }
  if constexpr (std::derived_from<Entry, data_entry>) {
    BOOST_TEST(static_cast<void*>(got.buffer) == static_cast<void*>(wanted.buffer));
    BOOST_TEST(got.data == wanted.data);
  }
  if constexpr (std::derived_from<Entry, tagged_entry>) {
    BOOST_TEST(got.tag == wanted.tag);
  }
}

class matrix_rig : public region_pair {
public:
  matrix_rig() {
    server->on_message(spare_id, [this](message arrived) {
      std::ranges::copy(arrived.bytes(), landing(label_of(arrived.bytes()).index).begin());
    });
  }

  void run(cell current) {
    cell_ = std::move(current);
    auto near = reported_end{client, cell_};
    auto far = reported_end{server, cell_};
    must(to_server.bind({.transmit = near.rules}));
    must(to_client.bind({{}, far.rules, cell_.counts_remote, cell_.spends_receive()}));
    for (const auto* form : {"inject", "asks", "declines", "default"}) {
      cell_.form = form;
      BOOST_TEST_INFO_SCOPE(form << ", wait object " << static_cast<int>(cell_.wait));
      if (cell_.operation == "get" && cell_.form == "inject") {
        BOOST_TEST(code_of(describe(0).submit()) == errc::invalid_argument);
        continue;
      }
      step<context_entry>(near, far);
      step<msg_entry>(near, far);
      step<data_entry>(near, far);
      step<tagged_entry>(near, far);
    }
  }

private:
  [[nodiscard]] std::span<std::byte> landing(std::size_t index) const {
    return at(index * stride, cell_.length());
  }

  [[nodiscard]] operation_options options_with(std::uint64_t context) const {
    const bool own_flags = cell_.form == "asks" || cell_.form == "declines";
    return {.context = context,
            .report = own_flags ? std::optional{cell_.form == "asks"} : std::nullopt};
  }

  [[nodiscard]] pending<void> describe(std::uint32_t index) {
    auto options = options_with(100 + index);
    options.inject = cell_.form == "inject";
    options.data =
        cell_.has_remote_data() ? std::optional<std::uint64_t>{300 + index} : std::nullopt;
    auto& bytes = local_.at(index);
    const auto& what = cell_.operation;
    return what == "active message" ? to_server.deliver(spare_id, bytes, options)
           : what == "message"      ? to_server.post(bytes, options)
           : what == "tagged"       ? to_server.send_tagged(400 + index, bytes, options)
           : what == "get"          ? to_server.get(bytes, remote, index * stride, options)
           : what == "atomic"
               ? to_server.atomic<std::uint64_t>(atomic_op::swap, remote, index * stride,
                                                 pattern_word({round_, index}, 0), options)
               : to_server.put(bytes, remote, index * stride, options);
  }

  void start_all() {
    for (std::uint32_t index = 0; index < per_step; ++index) {
      const bool is_get = cell_.operation == "get";
      local_.at(index) = pattern({is_get ? 0 : round_, index}, cell_.length());
      fill(landing(index), {is_get ? round_ : 0, index});
      if (cell_.operation == "tagged") {
        must(
            to_client.receive_tagged({400, 3}, landing(index), options_with(200 + index)).submit());
      } else if (cell_.is_received() || cell_.spends_receive()) {
        const auto buffer = cell_.is_received() ? landing(index) : std::span<std::byte>{};
        must(to_client.receive(buffer, options_with(200 + index)).submit());
      }
    }
    const bool posted = cell_.is_received() || cell_.spends_receive();
    BOOST_TEST(to_client.credits().receive == matrix_credits - (posted ? per_step : 0));
    for (std::uint32_t index = 0; index < per_step; ++index) {
      must(describe(index).submit());
      if (cell_.form == "inject") {
        std::ranges::fill(local_.at(index), untouched);
      }
    }
  }

  template <class Entry>
  void check_entries(const reported_end& near, const reported_end& far) {
    const auto& of = cell_;
    const auto sent =
        of.entry_at_initiator() ? near.collect<Entry>(per_step) : std::vector<Entry>{};
    for (std::uint32_t index = 0; index < sent.size(); ++index) {
      const auto found = of.operation == "atomic" ? pattern_word({0, index}, 0) : 0;
      check_entry(sent[index],
                  {{{{100 + index}, of.initiator_flags(), of.length()}, nullptr, found}});
    }
    const auto got = of.entry_at_target() ? far.collect<Entry>(per_step) : std::vector<Entry>{};
    for (std::uint32_t index = 0; index < got.size(); ++index) {
      const auto context = of.operation == "put with data" ? 0 : 200 + index;
      check_entry(got[index], {{{{context}, of.target_flags(), of.length()},
                                landing(index).data(),
                                of.has_remote_data() ? 300 + index : 0},
                               of.operation == "tagged" ? 400 + index : 0});
    }
  }

  template <class Entry>
  void step(reported_end& near, reported_end& far) {
    ++round_;
    start_all();
    near.counted += per_step;
    far.counted += cell_.counted_at_target() ? per_step : 0;
    if (cell_.has_counter()) {
      near.await_count();
      far.await_count();
    }
    check_entries<Entry>(near, far);
    must(to_server.flush().wait());
    server.on_shard([] {});
    near.check_rest();
    far.check_rest();
    BOOST_TEST(to_server.credits().transmit == matrix_credits);
    BOOST_TEST(to_client.credits().receive == matrix_credits);
    for (std::uint32_t index = 0; index < per_step; ++index) {
      BOOST_TEST(
          matches(cell_.operation == "get" ? local_.at(index) : landing(index), {round_, index}));
    }
  }

  cell cell_;
  std::uint32_t round_ = 0;
  std::array<byte_vector, per_step> local_;
};

BOOST_AUTO_TEST_SUITE(completion_matrix)

BOOST_DATA_TEST_CASE(every_entry_count_credit_and_byte_is_as_the_rules_say,
                     data::make({"active message", "message", "tagged", "put", "put with data",
                                 "put spending a receive", "get", "atomic"}) *
                         data::make({"plain", "default on", "default off"}) *
                         data::make({"queue", "counter", "both"}),
                     operation, bound, mode) {
  auto rig = matrix_rig{};
  auto counts_remote = false;
  for (const auto wait : {wait_object::none, wait_object::descriptor, wait_object::condition,
                          wait_object::automatic}) {
    rig.run({operation, bound, mode, wait, "", counts_remote = !counts_remote});
  }
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::test
