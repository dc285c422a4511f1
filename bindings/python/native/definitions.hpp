// Each adds its classes to the module. weft/_core.pyi has their signatures.
#pragma once

#include "node.hpp"

namespace weft::python {

void define_runtime(py::module_& module);
void define_endpoint(py::module_& module);
void define_matching(py::module_& module);
void define_memory(py::module_& module);

/// A transfer, and the local memory that it names.
struct held_transfer {
  transfer prepared;
  std::shared_ptr<pinned> local;
};

/// A region. It is empty once Python has closed it.
struct held_region {
  /// Raises once it is closed.
  [[nodiscard]] const region& open() const;

  shared_node owner;
  std::optional<region> memory;
  use allowed; ///< To Python, through a view of it.
};

} // namespace weft::python
