#include <string>
#include <vector>

#include "definitions.hpp"
#include "operation.hpp"

namespace weft::python {
namespace {

region_options options_of(std::uint8_t access, py::handle key) {
  return {.access = rights{access}, .key = optional_number_of<std::uint64_t>(key, "key")};
}

held_region register_region(const shared_node& owner, py::handle memory, std::uint8_t access,
                            py::handle key) {
  const auto home = owner->domain();
  auto options = options_of(access, key);
  const auto use = includes(rights::remote_read, options.access) ? use::read : use::write;
  const auto held = owner->share(std::make_unique<pinned>(memory, use));
  const auto bytes = held->single();
  options.owner = held;
  return {owner, checked(without_gil([&] { return home.register_region(bytes, options); })), use};
}

held_region allocate_region(const shared_node& owner, py::handle size, std::uint8_t access,
                            py::handle key) {
  const auto home = owner->domain();
  const auto options = options_of(access, key);
  const auto length = number_of<std::size_t>(size, "size");
  return {owner, checked(without_gil([&] { return home.allocate_region(length, options); })),
          use::write};
}

bound<grant> make_grant(const held_region& self, const bound<endpoint>& holder, py::handle numbers,
                        std::uint8_t access, py::handle expires_after) {
  const auto table = range_table{numbers, 2};
  auto ranges = std::vector<region_range>(table.rows());
  for (std::size_t row = 0; row < ranges.size(); ++row) {
    ranges[row] = {table.at(row, 0), table.at(row, 1)};
  }
  return {self.owner, checked(self.open().grant(*holder, ranges, rights{access},
                                                {duration_of(expires_after, "expires_after")}))};
}

/// A stopped runtime has revoked everything.
template <class Revocable>
operation revoke(const shared_node& owner, const Revocable* what) {
  return what != nullptr && owner->is_running() ? operation{owner}.start(what->revoke())
                                                : operation::ended(owner);
}

/// A row is the local offset, the remote offset, the length, and perhaps the index of a region.
template <class Part>
std::vector<Part> parts_of(std::span<std::byte> local,
                           const std::vector<region_descriptor>& regions, py::handle numbers,
                           std::size_t columns) {
  const auto table = range_table{numbers, columns};
  auto parts = std::vector<Part>(table.rows());
  for (std::size_t row = 0; row < parts.size(); ++row) {
    const auto start = table.at(row, 0);
    const auto length = table.at(row, 2);
    const auto index = columns > 3 ? table.at(row, 3) : 0;
    if (start > local.size() || length > local.size() - start || index >= regions.size()) {
      raise({errc::out_of_bounds,
             "range " + std::to_string(row) + ": " +
                 (index < regions.size() ? "it is not inside the local buffer"
                                         : "there is no descriptor with that index")});
    }
    parts[row] = {local.subspan(start, length), regions[index], table.at(row, 1)};
  }
  return parts;
}

held_transfer prepare(const shared_node& owner, bool is_put, py::handle memory,
                      const std::vector<region_descriptor>& regions, py::handle numbers,
                      std::size_t columns) {
  std::ignore = owner->running();
  const auto local =
      owner->share(std::make_unique<pinned>(memory, is_put ? use::read : use::write));
  if (is_put) {
    const auto parts = parts_of<put_part>(local->single(), regions, numbers, columns);
    return {checked(without_gil([&] { return transfer::put(parts); })), local};
  }
  const auto parts = parts_of<get_part>(local->single(), regions, numbers, columns);
  return {checked(without_gil([&] { return transfer::get(parts); })), local};
}

void define_descriptor(py::module_& module) {
  py::class_<region_descriptor>(module, "Descriptor")
      .def(py::init([](py::handle packed) {
        return checked(region_descriptor::unpack(pinned{packed, use::read}.single()));
      }))
      .def("pack",
           [](const region_descriptor& self) {
             const auto packed = self.pack();
             return py::bytes{reinterpret_cast<const char*>(packed.data()), packed.size()};
           })
      .def("length", [](const region_descriptor& self) { return self.length; })
      .def("access", [](const region_descriptor& self) { return static_cast<int>(self.access); });
}

} // namespace

const region& held_region::open() const {
  owner->made.require_same_process();
  if (!memory) {
    raise({errc::closed, "the region is closed"});
  }
  return *memory;
}

void define_memory(py::module_& module) {
  define_descriptor(module);
  py::class_<bound<grant>>(module, "Grant")
      .def("descriptor", [](const bound<grant>& self) { return self->descriptor(); })
      .def("revoke", [](const bound<grant>& self) { return revoke(self.owner, &self.handle); });
  py::class_<held_region>(module, "Region")
      .def("descriptor", [](const held_region& self) { return self.open().descriptor(); })
      .def("data",
           [](const held_region& self) {
             return view_of(self.open().bytes(), self.allowed,
                            std::make_shared<region>(self.open()));
           })
      .def("grant", &make_grant)
      .def("close", [](held_region& self) {
        auto revoking = revoke(self.owner, self.memory ? &*self.memory : nullptr);
        revoking.keep(std::make_shared<std::optional<region>>(std::exchange(self.memory, {})));
        return revoking;
      });
  py::class_<held_transfer>(module, "Transfer")
      .def(py::init(&prepare))
      .def("size", [](const held_transfer& self) { return self.prepared.size_bytes(); });
  module.def("register_region", &register_region).def("allocate_region", &allocate_region);
}

} // namespace weft::python
