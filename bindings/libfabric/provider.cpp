#include "provider.hpp"

#include "attributes.hpp"
#include "object.hpp"

namespace weft::libfabric {

fi_provider& provider() noexcept {
  static auto self = fi_provider{.version = FI_VERSION(WEFT_VERSION_MAJOR, WEFT_VERSION_MINOR),
                                 .fi_version = newest_api,
                                 .context = {},
                                 .name = provider_name.data(),
                                 .getinfo = entry_point<get_info>,
                                 .fabric = entry_point<open_fabric>,
                                 .cleanup = [] {}};
  return self;
}

} // namespace weft::libfabric

extern "C" FI_EXT_INI {
  auto& self = weft::libfabric::provider();
  fi_param_define(&self, "config", FI_PARAM_STRING,
                  "The path of weft's TOML configuration. WEFT_CFG_* variables override it.");
  return &self;
}
