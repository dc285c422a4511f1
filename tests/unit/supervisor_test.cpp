#include <stdexcept>
#include <string>

#include <boost/test/unit_test.hpp>

#include "actors/supervision/tree.hpp"
#include "support/waiting.hpp"

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

/// Writes "+name" to a journal when it starts and "-name" when it ends. Its one message throws.
class worker final : public behaviour<acceptor_interface> {
public:
  worker(std::string name, std::string& journal) : name_{std::move(name)}, journal_{&journal} {
    *journal_ += "+" + name_;
  }
  ~worker() override { *journal_ += "-" + name_; }

  void handle(listeners_changed& /*unused*/) override { throw std::runtime_error{"on purpose"}; }
  bool handle_stop() override { return name_ != "deaf"; }

private:
  std::string name_;
  std::string* journal_;
};

/// A tree of real actors on a loop that the test turns.
struct small_tree {
  small_tree() { loop->owner().take(); }
  small_tree(const small_tree&) = delete;
  small_tree& operator=(const small_tree&) = delete;

  ~small_tree() {
    stop();
    loop->close();
    tree.clear();
  }

  child_spec supervisor(std::string name, strategy rule, std::size_t intensity) {
    return supervisor_spec(std::move(name), host, loop, {rule, intensity, 1h}, restarts);
  }

  void plant(strategy rule, std::size_t intensity = 10) {
    root = tree.plant(supervisor("top", rule, intensity), [this](const error& why) { end = why; });
  }

  void add(const node_ptr& parent, const std::string& name,
           restart_kind kind = restart_kind::permanent) {
    auto spec = worker_spec<acceptor_interface>(name, host, loop, [this, name](auto self) {
      workers[name] = std::move(self);
      return std::make_unique<worker>(name, journal);
    });
    spec.restart = kind;
    spec.stop_timeout = name == "deaf" ? duration{5ms} : test::patience();
    tree.add(parent, std::move(spec));
  }

  void start_three(strategy rule) {
    plant(rule);
    for (const auto* name : {"a", "b", "c"}) {
      add(root, name);
    }
    tree.launch(root);
    BOOST_TEST(settle() == "+a+b+c");
  }

  /// Turns until every actor runs or the tree has ended, and gives what was written meanwhile.
  std::string settle() {
    test::eventually([this] {
      return !loop->turn() && (end || std::ranges::all_of(tree.report(), [](const auto& actor) {
                                 return actor.status == actor_status::running;
                               }));
    });
    return std::exchange(journal, {});
  }

  std::string crash(const std::string& name) {
    workers.at(name)->send(listeners_changed{});
    return settle();
  }

  std::string finish(const std::string& name) {
    workers.at(name)->quit();
    return settle();
  }

  std::string stop() {
    tree.stop(root);
    return settle();
  }

  caf_system host{nullptr};
  std::shared_ptr<event_loop> loop =
      std::make_shared<event_loop>(test::must(make_epoll_reactor()), 0s, 1h);
  supervision_tree tree{[] { return 0; }};
  node_ptr root;
  counter restarts;
  std::map<std::string, actor_ref<acceptor_interface>> workers;
  std::string journal;
  std::optional<error> end;
};

BOOST_FIXTURE_TEST_SUITE(supervisors, small_tree)

BOOST_AUTO_TEST_CASE(children_start_in_order_and_stop_in_reverse) {
  start_three(strategy::one_for_one);
  BOOST_TEST(stop() == "-c-b-a");
  BOOST_TEST(end.value().code() == errc::none);
}

BOOST_AUTO_TEST_CASE(one_for_one_restarts_only_the_child_that_failed_and_reports_why) {
  start_three(strategy::one_for_one);
  BOOST_TEST(crash("b") == "-b+b");
  const auto report = tree.report().at(2);
  BOOST_TEST(report.path == "top/b");
  BOOST_TEST(report.restarts == 1U);
  BOOST_TEST(test::mentions(report.last_error, "on purpose"));
  BOOST_TEST(restarts.value() == 1U);
}

BOOST_AUTO_TEST_CASE(one_for_all_restarts_every_child) {
  start_three(strategy::one_for_all);
  BOOST_TEST(crash("b") == "-b-c-a+a+b+c");
}

BOOST_AUTO_TEST_CASE(rest_for_one_restarts_the_later_children) {
  start_three(strategy::rest_for_one);
  BOOST_TEST(crash("b") == "-b-c+b+c");
}

BOOST_AUTO_TEST_CASE(a_childs_kind_decides_whether_it_comes_back) {
  plant(strategy::one_for_one);
  add(root, "permanent");
  add(root, "transient", restart_kind::transient);
  add(root, "temporary", restart_kind::temporary);
  tree.launch(root);
  settle();
  BOOST_TEST(finish("permanent") == "-permanent+permanent");
  BOOST_TEST(crash("transient") == "-transient+transient");
  BOOST_TEST(finish("transient") == "-transient");
  BOOST_TEST(crash("temporary") == "-temporary");
  BOOST_TEST(tree.report().size() == 2U);
}

BOOST_AUTO_TEST_CASE(a_temporary_child_that_is_taken_along_stays_away) {
  plant(strategy::one_for_all);
  add(root, "a");
  add(root, "b", restart_kind::temporary);
  tree.launch(root);
  settle();
  BOOST_TEST(crash("a") == "-a-b+a");
}

BOOST_AUTO_TEST_CASE(a_child_that_will_not_stop_is_killed_at_its_deadline) {
  plant(strategy::one_for_one);
  add(root, "a");
  add(root, "deaf");
  tree.launch(root);
  settle();
  BOOST_TEST(stop() == "-deaf-a");
  BOOST_TEST(tree.report().at(2).last_error.code() == errc::timed_out);
}

BOOST_AUTO_TEST_CASE(a_spent_budget_escalates_one_level_at_a_time) {
  plant(strategy::one_for_one, 1);
  const auto inner = tree.add(root, supervisor("inner", strategy::one_for_one, 1));
  add(inner, "a");
  add(inner, "b");
  add(root, "c");
  tree.launch(root);
  BOOST_TEST(settle() == "+a+b+c");
  BOOST_TEST(crash("a") == "-a+a");
  BOOST_TEST(crash("a") == "-a-b+a+b");
  BOOST_TEST(crash("a") == "-a+a");
  BOOST_TEST(crash("a") == "-a-b-c");
  BOOST_TEST(test::mentions(end.value(), "top gave up restarting inner: inner gave up"));
}

BOOST_AUTO_TEST_SUITE_END()

} // namespace
} // namespace weft::detail
