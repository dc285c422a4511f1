#pragma once

#include <chrono>
#include <string>

#include <boost/test/unit_test.hpp>
#include <caf/all.hpp>
#include <caf/io/all.hpp>

#include <weft/inspect_codec.hpp>
#include <weft/middleman.hpp>

#include "services/rig.hpp"

namespace weft::test {

/// Its `inspect` turns down a negative number when it saves, and zero when it loads.
struct picky {
  std::int32_t number = 0;
  std::string text{};
};

template <class Inspector>
auto inspect(Inspector& inspector, picky& it) {
#if CAF_MAJOR_VERSION >= 1
  return inspector.object(it).fields(inspector.field("number", it.number),
                                     inspector.field("text", it.text)) &&
         (Inspector::is_loading ? it.number != 0 : it.number >= 0);
#else
  const auto unless = [](bool is_good) {
    return is_good ? caf::error{} : caf::sec::invalid_argument;
  };
  return inspector(it.number, it.text,
                   caf::meta::save_callback([&] { return unless(it.number >= 0); }),
                   caf::meta::load_callback([&] { return unless(it.number != 0); }));
#endif
}

} // namespace weft::test

template <>
struct weft::codec<weft::test::picky> : weft::inspect_codec<weft::test::picky> {};

#if CAF_MAJOR_VERSION >= 1
CAF_BEGIN_TYPE_ID_BLOCK(weft_tests, caf::first_custom_type_id)
CAF_ADD_TYPE_ID(weft_tests, (weft::test::picky))
CAF_END_TYPE_ID_BLOCK(weft_tests)
#endif

namespace weft::test {

#if CAF_MAJOR_VERSION >= 1
inline const bool are_types_registered =
    (caf::io::middleman::init_global_meta_objects(),
     caf::init_global_meta_objects<caf::id_block::weft_tests>(), true);
#endif

[[nodiscard]] inline auto caf_patience() {
  return std::chrono::duration_cast<std::chrono::milliseconds>(patience());
}

template <class T>
T must(caf::expected<T> outcome, place where = place::current()) {
  if (!outcome) {
    fail(to_string(outcome.error()), where);
  }
  return std::move(*outcome);
}

/// An actor system, and an actor through which the test speaks.
template <class Module = middleman>
struct caf_node {
  struct settings : caf::actor_system_config {
    explicit settings([[maybe_unused]] bool knows_picky) {
      load<Module>();
#if CAF_MAJOR_VERSION >= 1
      set("caf.scheduler.max-threads", 2);
#else
      set("scheduler.max-threads", 2);
      if (knows_picky) {
        add_message_type<picky>("picky");
      }
#endif
    }
  };

  caf_node() : caf_node{{test_options()}, true} {}

  explicit caf_node([[maybe_unused]] const middleman_options& options, bool knows_picky = true)
      : config{knows_picky} {
    system.await_actors_before_shutdown(false);
    if constexpr (std::is_same_v<Module, middleman>) {
      must(network().configure(options));
    }
  }

  caf_node(const caf_node&) = delete;
  caf_node& operator=(const caf_node&) = delete;

  /// CAF keeps each actor that another node has heard of, and crashes if one outlives the
  /// scheduler.
  ~caf_node() {
    for (caf::actor_id id = 1; id <= system.latest_actor_id(); ++id) {
      const auto kept = system.registry().get(id);
      if (kept && dynamic_cast<caf::scheduled_actor*>(kept->get()) != nullptr) {
        const auto watcher = caf::scoped_actor{system};
        watcher->send_exit(kept, caf::exit_reason::kill);
        watcher->wait_for(caf::actor_cast<caf::actor>(kept));
      }
    }
  }

  Module& network() {
    if constexpr (std::is_same_v<Module, middleman>) {
      return middleman::of(system);
    } else {
      return system.middleman();
    }
  }

  template <class Handle>
  std::uint16_t publish(const Handle& whom) {
    return must(network().publish(whom, 0, "127.0.0.1"));
  }

  template <class Handle = caf::actor>
  Handle reach(std::uint16_t port) {
    return must(network().template remote_actor<Handle>("127.0.0.1", port));
  }

  template <class Answer, class Handle, class... Question>
  caf::expected<Answer> ask(const Handle& asked, Question... question) {
    auto answer = caf::expected<Answer>{make_error(caf::sec::unexpected_response)};
    self->request(asked, caf_patience(), std::move(question)...)
        .receive([&](Answer& given) { answer = std::move(given); },
                 [&](caf::error& why) { answer = std::move(why); });
    return answer;
  }

  /// The next message of that type in the mailbox.
  template <class T>
  T next(place where = place::current()) {
    auto found = T{};
    self->receive([&](T& arrived) { found = std::move(arrived); },
                  caf::after(caf_patience()) >> [&] { fail("no message came", where); });
    return found;
  }

  [[nodiscard]] bool has_mail() {
    auto found = false;
    self->receive([&](caf::down_msg& /*any*/) { found = true; },
                  [&](caf::exit_msg& /*any*/) { found = true; }, caf::after(0s) >> [] {});
    return found;
  }

  settings config;
  caf::actor_system system{config};
  caf::scoped_actor self{system};
};

/// An actor that does what the tests ask of one.
inline caf::behavior servant(caf::event_based_actor* self) {
  const auto count = std::make_shared<std::int32_t>(0);
  const auto promises = std::make_shared<std::vector<caf::response_promise>>();
  return {[](const std::string& text) { return text; }, [](const picky& value) { return value; },
          [](caf::sub_atom /*make one*/, std::int32_t number) { return picky{number}; },
          // It counts numbers for as long as they come in order.
          [count](caf::put_atom /*unused*/, std::int32_t number, const std::string& /*ballast*/) {
            *count += number == *count ? 1 : 0;
          },
          [count](caf::get_atom /*unused*/) { return *count; },
          [self, promises](caf::flush_atom /*never answered*/) {
            return promises->emplace_back(self->make_response_promise());
          },
          [self](caf::spawn_atom /*unused*/) { return self->spawn(servant); },
          [self](caf::forward_atom /*unused*/, const caf::actor& to, const std::string& text) {
            return self->delegate(to, text);
          },
          [self](caf::close_atom /*unused*/, const std::string& why) {
            self->quit(make_error(caf::sec::runtime_error, why));
          },
          [self](caf::open_atom /*a link*/, const caf::actor& other, bool is_linked) {
            is_linked ? self->link_to(other) : self->unlink_from(other);
            return true;
          },
          // It gives `other` to `to` once that is down.
          [self](caf::join_atom /*unused*/, const caf::actor& other, const caf::actor& to) {
            self->monitor(other);
            self->set_down_handler(
                [self, to](caf::down_msg& down) { self->send(to, to_string(down.reason)); });
            return true;
          }};
}

} // namespace weft::test
