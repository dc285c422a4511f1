#include <string>

#include "handles.hpp"

using namespace weft::detail::c;

weft_status weft_config_new(weft_config** config) {
  return create(config, [] { return weft::runtime_options{}; });
}

weft_status weft_config_free(weft_config* config) {
  return destroy(config);
}

weft_status weft_config_set(weft_config* config, const char* key, const char* value) {
  return guarded([&] {
    return weft::set_option(open(config).options, text_of(key, "key"), text_of(value, "value"));
  });
}

weft_status weft_config_read_file(weft_config* config, const char* path) {
  return guarded([&] {
    return weft::read_config_file(open(config).options, std::string{text_of(path, "path")});
  });
}

weft_status weft_config_read_environment(weft_config* config) {
  return guarded([&] { return weft::read_config_environment(open(config).options); });
}

weft_status weft_config_set_threading(weft_config* config, uint32_t threading) {
  return guarded([&] {
    if (threading > WEFT_HOST_FIRST) {
      reject("threading", "must be WEFT_OWN_THREADS, WEFT_HOST_TURNED or WEFT_HOST_FIRST");
    }
    open(config).options.threads = static_cast<weft::threading>(threading);
  });
}

weft_status weft_config_set_log(weft_config* config, weft_log_callback callback, void* context) {
  return guarded([&] {
    auto& sink = open(config).options.log;
    sink = nullptr;
    if (callback != nullptr) {
      sink = [callback, context](const weft::log_record& record) {
        callback(context, static_cast<uint32_t>(record.level), record.text.c_str());
      };
    }
  });
}
