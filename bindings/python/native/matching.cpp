#include "definitions.hpp"
#include "operation.hpp"

namespace weft::python {
namespace {

std::optional<tag_pattern> pattern_of(py::handle tag, py::handle ignore) {
  const auto mask = number_of<std::uint64_t>(ignore, "ignore");
  if (tag.is_none() && mask != 0) {
    reject("ignore needs a tag");
  }
  return tag.is_none() ? std::nullopt
                       : std::optional{tag_pattern{number_of<std::uint64_t>(tag, "tag"), mask}};
}

/// Gives `use` the endpoint, or without one the domain. The two have the same matching functions.
template <class Use>
auto with_matcher(const node& owner, const bound<endpoint>* source, const Use& use) {
  return source == nullptr ? use(owner.running()) : use(**source);
}

/// `describe` gets the buffer and the options.
template <class Describe>
operation start_receive(operation receiving, py::handle target, py::handle timeout,
                        bool allow_truncation, const Describe& describe) {
  auto options = receiving.options(timeout);
  options.allow_truncation = allow_truncation;
  const auto described = describe(receiving.writing(target), options);
  return std::move(receiving).start(described);
}

operation receive(const shared_node& owner, const bound<endpoint>* source, py::handle target,
                  py::handle tag, py::handle ignore, py::handle timeout, bool allow_truncation) {
  const auto wanted = pattern_of(tag, ignore);
  return start_receive(source == nullptr ? operation{owner} : operation{*source}, target, timeout,
                       allow_truncation,
                       [&](const buffer<std::byte>& into, const operation_options& options) {
                         return with_matcher(*owner, source, [&](const auto& matcher) {
                           return wanted ? matcher.receive_tagged(*wanted, into, options)
                                         : matcher.receive(into, options);
                         });
                       });
}

py::object probe(const shared_node& owner, const bound<endpoint>* source, py::handle tag,
                 py::handle ignore) {
  const auto found = with_matcher(
      *owner, source, [&](const auto& matcher) { return matcher.probe(pattern_of(tag, ignore)); });
  return found ? describe_receipt(owner, *found) : py::none{};
}

std::optional<bound<claimed_message>> claim(const shared_node& owner, const bound<endpoint>* source,
                                            py::handle tag, py::handle ignore) {
  const auto found = with_matcher(
      *owner, source, [&](const auto& matcher) { return matcher.claim(pattern_of(tag, ignore)); });
  return found ? std::optional{bound<claimed_message>{owner, *found}} : std::nullopt;
}

} // namespace

void define_matching(py::module_& module) {
  using held = bound<claimed_message>;
  py::class_<held>(module, "Claim")
      .def("receipt", [](const held& self) { return describe_receipt(self.owner, self->info()); })
      .def("discard", [](const held& self) { self->discard(); })
      .def("receive", [](const held& self, py::handle target, py::handle timeout) {
        return start_receive(operation{self.owner}, target, timeout, false,
                             [&](const buffer<std::byte>& into, const operation_options& options) {
                               return self->receive(into, options);
                             });
      });
  module.def("receive", &receive).def("probe", &probe).def("claim", &claim);
  module.def("leave_large_messages_at_sender", [](const node& owner, bool wanted) {
    owner.running().set_large_unexpected(wanted ? large_unexpected::leave_at_sender
                                                : large_unexpected::buffer_if_it_fits);
  });
}

} // namespace weft::python
