#include <map>
#include <string>

#include "definitions.hpp"
#include "operation.hpp"

namespace weft::python {
namespace {

using peer = bound<endpoint>;
using source = buffer<const std::byte>;

pending<void> confirmed_if(bool confirm, pending<void> described) {
  return confirm ? std::move(described) : std::move(described).until_buffer_free();
}

operation send(const peer& self, py::handle id, py::handle data, py::handle timeout, bool confirm,
               bool fail_fast, bool reset_on_gap) {
  auto sending = operation{self};
  auto options = sending.options(timeout);
  options.fail_fast = fail_fast;
  options.reset_on_gap = reset_on_gap;
  return std::move(sending).start_reading(data, [&](source bytes) {
    return confirmed_if(confirm, self->deliver(id_of(id), std::move(bytes), options));
  });
}

operation post(const peer& self, py::handle data, py::handle tag, py::handle remote_data,
               py::handle timeout, bool confirm, bool fail_fast) {
  auto sending = operation{self};
  auto options = sending.options(timeout);
  options.fail_fast = fail_fast;
  options.data = optional_number_of<std::uint64_t>(remote_data, "remote_data");
  const auto label = optional_number_of<std::uint64_t>(tag, "tag");
  return std::move(sending).start_reading(data, [&](source bytes) {
    return confirmed_if(confirm, label ? self->send_tagged(*label, std::move(bytes), options)
                                       : self->post(std::move(bytes), options));
  });
}

operation call(const peer& self, py::handle id, py::handle data, py::handle timeout, bool fail_fast,
               py::handle entries) {
  auto calling = operation{self};
  auto options = calling.options(timeout);
  options.fail_fast = fail_fast;
  if (!entries.is_none()) {
    auto keys = metadata{};
    for (const auto& [key, value] : py::dict{py::reinterpret_borrow<py::object>(entries)}) {
      if (!py::isinstance<py::str>(key) || !py::isinstance<py::str>(value)) {
        throw py::type_error{"the keys and values of metadata must be str"};
      }
      checked(keys.set(std::string{py::str{key}}, std::string{py::str{value}}));
    }
    options.metadata = keys;
  }
  return std::move(calling).start_reading(
      data, [&](source bytes) { return self->call(id_of(id), std::move(bytes), options); });
}

operation lend(const peer& self, py::handle id, const held_region& from, py::handle offset,
               py::handle length, py::handle timeout) {
  const auto& memory = from.open();
  const auto start = number_of<std::size_t>(offset, "offset");
  const auto rest = memory.bytes().size() - std::min(start, memory.bytes().size());
  const auto slice = checked(
      memory.slice(start, optional_number_of<std::size_t>(length, "length").value_or(rest)));
  auto lending = operation{self};
  const auto described = self->lend(id_of(id), slice, lending.options(timeout));
  return std::move(lending).start(described);
}

operation put(const peer& self, py::handle data, const region_descriptor& region, py::handle offset,
              py::handle timeout, bool fence) {
  auto putting = operation{self};
  auto options = putting.options(timeout);
  options.fence = fence;
  return std::move(putting).start_reading(data, [&](source bytes) {
    return self->put(std::move(bytes), region, number_of<std::uint64_t>(offset, "offset"), options);
  });
}

operation get(const peer& self, py::handle target, const region_descriptor& region,
              py::handle offset, py::handle timeout, bool fence) {
  auto getting = operation{self};
  auto options = getting.options(timeout);
  options.fence = fence;
  const auto described = self->get(getting.writing(target), region,
                                   number_of<std::uint64_t>(offset, "offset"), options);
  return std::move(getting).start(described);
}

/// `op` is an atomic_op, unless there is an `expected`.
template <atomic_word Word>
operation atomic(const peer& self, std::uint8_t op, const region_descriptor& region,
                 py::handle offset, py::handle operand, py::handle expected, py::handle timeout) {
  auto applying = operation{self};
  const auto options = applying.options(timeout);
  const auto place = number_of<std::uint64_t>(offset, "offset");
  const auto value = number_of<Word>(operand, "the value");
  return std::move(applying).start(
      expected.is_none()
          ? self->fetch_atomic<Word>(atomic_op{op}, region, place, value, options)
          : self->fetch_compare_swap<Word>(region, place, number_of<Word>(expected, "expected"),
                                           value, options));
}

operation run(const peer& self, const held_transfer& what, py::handle id, py::handle notification,
              py::handle timeout, bool fence) {
  auto running = operation{self};
  auto options = running.options(timeout);
  options.fence = fence;
  if (id.is_none()) {
    running.keep(what.local);
    return std::move(running).start(self->run(what.prepared, options));
  }
  using kept = std::pair<std::shared_ptr<pinned>, std::vector<std::byte>>;
  const auto both = std::make_shared<kept>(what.local, pinned{notification, use::read}.copy());
  running.keep(both);
  return std::move(running).start(
      self->run_and_notify(what.prepared, id_of(id), both->second, options));
}

operation flush(const peer& self, py::handle timeout) {
  auto flushing = operation{self};
  const auto described = self->flush(flushing.options(timeout));
  return std::move(flushing).start(described);
}

operation close(const peer& self, py::handle timeout) {
  const auto limit = duration_of(timeout);
  if (!self.owner->is_running()) {
    return operation::ended(self.owner);
  }
  auto closing = operation{self};
  self->on_closed([done = closing.completion()](const error& /*cause*/) { done({}); });
  self->close(limit);
  return closing;
}

py::dict describe(const peer& self) {
  using namespace py::literals;
  const auto info = self->info();
  return py::dict{
      "status"_a = to_string(info.status),
      "transport"_a = to_string(info.link),
      "peer_name"_a = text_of(info.peer_name),
      "peer_address"_a = text_of(to_string(info.peer_address)),
      "local_address"_a = info.local_address.host.empty() ? "" : to_string(info.local_address),
      "peer_is_local"_a = info.peer_is_local,
      "dialled"_a = info.dialled.value_or(false),
      "session_id"_a = info.session_id,
      "authenticated"_a = info.authenticated,
      "encrypted"_a = info.encrypted,
      "reconnects"_a = info.reconnects,
      "send_backlog_bytes"_a = info.send_backlog_bytes,
      "receive_backlog_bytes"_a = info.receive_backlog_bytes,
      "last_error"_a = info.last_error ? exception_for(info.last_error) : py::none{}};
}

} // namespace

void define_endpoint(py::module_& module) {
  py::class_<peer>(module, "Endpoint")
      .def("send", &send)
      .def("post", &post)
      .def("call", &call)
      .def("lend", &lend)
      .def("put", &put)
      .def("get", &get)
      .def("atomic_uint32", &atomic<std::uint32_t>)
      .def("atomic_uint64", &atomic<std::uint64_t>)
      .def("atomic_int32", &atomic<std::int32_t>)
      .def("atomic_int64", &atomic<std::int64_t>)
      .def("run", &run)
      .def("flush", &flush)
      .def("close", &close)
      .def("info", &describe)
      .def("pause_delivery", [](const peer& self) { self->pause_delivery(); })
      .def("resume_delivery", [](const peer& self) { self->resume_delivery(); })
      .def("acknowledge_reset", [](const peer& self) { self->acknowledge_reset(); })
      .def("drop_link", [](const peer& self) { self->drop_link(); })
      .def("equals",
           [](const peer& self, const peer& other) { return self.handle == other.handle; })
      .def("hash", [](const peer& self) { return std::hash<endpoint>{}(self.handle); });
}

} // namespace weft::python
