#include "reader.hpp"

#include <sched.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "operation.hpp"

namespace weft::python {
namespace {

/// About what a pass of an event loop costs, so that spinning at most halves a busy loop's rate.
constexpr auto spin_slice = std::chrono::microseconds{5};
/// After this long without work, the core is offered to whoever would answer.
constexpr auto first_offer = std::chrono::microseconds{25};

/// A call that Python holds. Destroying it unanswered fails the call.
class held_call {
public:
  held_call(shared_node owner, request asked) : call_{std::move(owner), std::move(asked)} {}

  [[nodiscard]] const bound<request>& call() const noexcept { return call_; }
  [[nodiscard]] bool is_answered() const noexcept { return answered_; }

  void reply(py::handle data) {
    auto source = std::make_unique<pinned>(data, use::read);
    if (source->parts().size() != 1) {
      const auto joined = std::make_shared<std::vector<std::byte>>(source->copy());
      answer().reply(*joined, joined);
    } else if (const auto bytes = source->parts().front(); bytes.size() < large_message_bytes) {
      answer().reply(bytes);
    } else {
      auto& asked = answer();
      asked.reply(bytes, call_.owner->share(std::move(source)));
    }
  }

  void fail(const py::bytes& text, py::handle status) {
    const auto why = error::of_status(number_of<std::int32_t>(status, "status"), text);
    answer().fail(why);
  }

private:
  request& answer() {
    call_.owner->made.require_same_process();
    if (std::exchange(answered_, true)) {
      reject("the call has been answered already");
    }
    return call_.handle;
  }

  bound<request> call_;
  bool answered_ = false;
};

struct converter {
  py::object operator()(operation_ended ended) const { return py::int_{ended.token}; }
  py::object operator()(message_arrived& arrived) const {
    return py::cast(bound<message_arrived>{owner, std::move(arrived)});
  }
  py::object operator()(request& asked) const {
    return py::cast(held_call{owner, std::move(asked)});
  }
  py::object operator()(notice<endpoint_event>& told) const {
    return py::cast(bound<endpoint_event>{owner, std::move(told.subject)});
  }
  py::object operator()(notice<log_record>& told) const {
    return py::cast(std::move(told.subject));
  }
  py::object operator()(buffers_discarded /*unused*/) const {
    owner->collect();
    return {};
  }

  const shared_node& owner;
};

void define_message(py::module_& module) {
  using held = bound<message_arrived>;
  py::class_<held>(module, "Message")
      .def("id", [](const held& self) { return static_cast<unsigned>(self.handle.id); })
      .def("endpoint",
           [](const held& self) {
             return bound<endpoint>{self.owner, self->source};
           })
      .def("data",
           [](const held& self) {
             const auto& body = self.handle.body;
             return view_of(body.bytes(), body.is_in_place() ? use::read : use::write,
                            std::make_shared<loan>(body));
           })
      .def("in_place", [](const held& self) { return self.handle.body.is_in_place(); })
      .def("intact", [](const held& self) { return self->body.is_intact(); })
      .def("release_from_budget", [](const held& self) { self.handle.body.release_from_budget(); });
}

void define_request(py::module_& module) {
  py::class_<held_call>(module, "Request")
      .def("id", [](const held_call& self) { return static_cast<unsigned>(self.call()->id()); })
      .def("endpoint",
           [](const held_call& self) {
             return bound<endpoint>{self.call().owner, self.call()->endpoint()};
           })
      .def("data", [](const held_call& self) { return view_of(self.call().handle.body()); })
      .def("metadata",
           [](const held_call& self) {
             auto entries = py::dict{};
             for (const auto& [key, value] : self.call()->metadata().entries()) {
               entries[text_of(key)] = text_of(value);
             }
             return entries;
           })
      .def("time_left",
           [](const held_call& self) -> std::optional<double> {
             const auto deadline = self.call()->deadline();
             if (!deadline) {
               return std::nullopt;
             }
             return std::max(seconds_in(*deadline - std::chrono::steady_clock::now()), 0.0);
           })
      .def("cancelled",
           [](const held_call& self) { return self.call()->stop_token().stop_requested(); })
      .def("answered", &held_call::is_answered)
      .def("reply", &held_call::reply)
      .def("fail", &held_call::fail)
      .def("release_from_budget",
           [](const held_call& self) { self.call().handle.body().release_from_budget(); });
}

void define_notices(py::module_& module) {
  py::class_<bound<endpoint_event>>(module, "Event")
      .def("endpoint",
           [](const bound<endpoint_event>& self) {
             return bound<endpoint>{self.owner, self->endpoint};
           })
      .def("fields", [](const bound<endpoint_event>& self) {
        return py::make_tuple(to_string(self->kind), bound<endpoint>{self.owner, self->endpoint},
                              self->cause ? exception_for(self->cause) : py::none{},
                              seconds_in(self->pause), self->unconfirmed,
                              static_cast<unsigned>(self->id));
      });
  py::class_<log_record>(module, "LogRecord").def("fields", [](const log_record& self) {
    return py::make_tuple(static_cast<int>(self.level), text_of(self.text), self.dropped);
  });
}

} // namespace

py::object reader::take() const {
  owner_->made.require_same_process();
  while (auto next = items_->take()) {
    if (auto converted = std::visit(converter{owner_}, *next)) {
      return converted;
    }
  }
  return py::none{};
}

bool reader::wait() const {
  owner_->made.require_same_process();
  return without_gil([&] {
    // The runtime ends a moment before its inbox closes, and may log until then.
    while (!items_->wait(duration::max())) {
      if (items_->is_closed()) {
        return items_->wait({}).has_value();
      }
      std::this_thread::sleep_for(std::chrono::milliseconds{1});
    }
    return true;
  });
}

bool reader::spin() {
  owner_->made.require_same_process();
  const auto& shard = owner_->turnable;
  if (!shard) {
    return false;
  }
  if (!std::exchange(is_spinning_, true)) {
    items_->watch_descriptor(false);
  }
  is_spinning_ = !owner_->has_stopped() && without_gil([&] {
    const auto start = clock::now();
    auto now = start;
    do {
      const bool worked = shard->poll();
      now = clock::now();
      worked_at_ = worked ? now : worked_at_;
    } while (!items_->has_news() && now - start < spin_slice && !shares_core_);
    if (items_->has_news()) {
      return true;
    }
    if (now - worked_at_ >= owner_->spin) {
      shard->hand_over();
      return false;
    }
    if (shares_core_ || now - worked_at_ >= first_offer) {
      ::sched_yield();
      shares_core_ = clock::now() - now > spin_slice;
    }
    return true;
  });
  if (!is_spinning_) {
    items_->watch_descriptor(true);
  }
  return is_spinning_;
}

int reader::descriptor() const {
  items_->watch_descriptor(true);
  return items_->descriptor();
}

void define_reader(py::module_& module) {
  py::class_<reader>(module, "Reader")
      .def("take", &reader::take)
      .def("wait", &reader::wait)
      .def("spin", &reader::spin)
      .def("expect_work", &reader::expect_work)
      .def("fileno", &reader::descriptor)
      .def("close", [](const reader& self) { self.items()->close(); })
      .def("closed", [](const reader& self) { return self.items()->is_closed(); })
      .def("notify", [](reader& self, const operation& awaited, std::uint64_t token) {
        self.expect_work();
        return awaited.notify(self.items(), token);
      });
  define_message(module);
  define_request(module);
  define_notices(module);
}

} // namespace weft::python
