#include <string>

#include "definitions.hpp"
#include "operation.hpp"
#include "reader.hpp"

namespace weft::python {
namespace {

runtime_options python_defaults() {
  auto options = runtime_options{.threads = threading::host_first};
  options.max_payload_bytes = options.total_receive_budget_bytes;
  return options;
}

void set(runtime_options& options, const std::string& key, const std::string& text) {
  if (key != "threads") {
    checked(set_option(options, key, text));
  } else if (text == "host_first" || text == "own_threads") {
    options.threads = text == "host_first" ? threading::host_first : threading::own_threads;
  } else {
    reject("threads must be host_first or own_threads");
  }
}

void define_config(py::module_& module) {
  using options = runtime_options;
  py::class_<options>(module, "Config")
      .def(py::init(&python_defaults))
      .def("copy", [](const options& self) { return self; })
      .def("set", &set)
      .def("read_file",
           [](options& self, const std::string& path) { checked(read_config_file(self, path)); })
      .def("read_environment", [](options& self) { checked(read_config_environment(self)); })
      .def("has_credentials",
           [](const options& self) {
             return !self.key_file.empty() || !self.domain.auth_key.empty() ||
                    !self.domain.certificate.chain.empty();
           })
      .def("encrypts_all", [](const options& self) { return self.encrypt == encryption::all; })
      .def("trusts_refused_redial", [](const options& self) { return self.trust_refused_redial; });
}

void on_message(node& self, py::handle id, bool wanted) {
  const auto forward = [home = self.home](message arrived) {
    home->push(message_arrived{arrived.endpoint(), arrived.id(), arrived.borrow()});
  };
  self.running().on_message(id_of(id), wanted ? message_handler{forward} : nullptr);
}

void on_call(node& self, py::handle id, bool wanted) {
  const auto forward = [home = self.home](request asked) { home->push(std::move(asked)); };
  self.running().on_call(id_of(id), wanted ? call_handler{forward} : nullptr);
}

void on_event(node& self, bool wanted) {
  const auto forward = [home = self.home](const endpoint_event& event) { home->tell(event); };
  self.running().on_event(wanted ? event_handler{forward} : nullptr);
}

bound<endpoint> connect(const shared_node& self, const std::string& where, std::string channel,
                        std::string peer_name, py::handle shard, bool continue_after_reset,
                        py::handle link_timeout, py::handle session_timeout,
                        std::optional<bool> trust_refused_redial) {
  const auto options =
      connect_options{.channel = std::move(channel),
                      .shard = optional_number_of<std::size_t>(shard, "shard"),
                      .continue_after_reset = continue_after_reset,
                      .peer_name = std::move(peer_name),
                      .timeouts = {.link = duration_of(link_timeout, "link_timeout"),
                                   .session = duration_of(session_timeout, "session_timeout")},
                      .trust_refused_redial = trust_refused_redial};
  return {self, checked(self->running().connect(where, options))};
}

operation drain(const shared_node& self, py::handle timeout) {
  const auto limit = duration_of(timeout).value_or(self->close_timeout);
  if (!self->is_running()) {
    return operation::ended(self);
  }
  auto draining = operation{self};
  self->running().drain(limit, draining.completion());
  return draining;
}

py::list metrics(const node& self) {
  auto samples = py::list{};
  for (const auto& each : self.running().metrics()) {
    auto labels = py::dict{};
    for (const auto& [name, value] : each.labels) {
      labels[text_of(name)] = text_of(value);
    }
    samples.append(py::make_tuple(each.name, labels, each.value));
  }
  return samples;
}

} // namespace

void define_runtime(py::module_& module) {
  define_config(module);
  py::class_<node, shared_node>(module, "Runtime")
      .def(py::init([](const runtime_options& options) { return make_owned<node>(options); }))
      .def("home",
           [](const shared_node& self) {
             return reader{self, self->home};
           })
      .def("new_reader",
           [](const shared_node& self) {
             return reader{self, make_owned<inbox>()};
           })
      .def("inherited", [](const node& self) { return self.made.is_inherited(); })
      .def("close_timeout", [](const node& self) { return seconds_in(self.close_timeout); })
      .def("on_message", &on_message)
      .def("on_call", &on_call)
      .def("on_event", &on_event)
      .def("listen",
           [](const node& self, const std::string& where) {
             const auto home = self.domain();
             return to_string(checked(without_gil([&] { return home.listen(where); })));
           })
      .def("stop_listening",
           [](const node& self, const std::string& where) {
             checked(self.running().stop_listening(checked(address::parse(where))));
           })
      .def("connect", &connect)
      .def("reload_credentials",
           [](const node& self) {
             const auto home = self.domain();
             checked(without_gil([&] { return home.reload_credentials(); }));
           })
      .def("metrics", &metrics)
      .def("drain", &drain)
      .def("stop", &node::stop);
  module.def("generate_key", [] { return checked(generate_key()); });
}

} // namespace weft::python
