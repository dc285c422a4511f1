#pragma once

#include <optional>
#include <string>
#include <vector>

#include <weft/options.hpp>

namespace CLI {
class App;
class Option;
} // namespace CLI

namespace weft::cli {

/// The options that every command with a peer has. Each stands for a key of the config file.
class node_flags {
public:
  void add_to(CLI::App& app);
  /// Only --config.
  void add_config_to(CLI::App& app);
  CLI::Option* add(CLI::App& app, const std::string& flag, const std::string& key,
                   const std::string& placeholder, const std::string& help);

  /// The config file, then the environment, then the flags. Throws CLI::ValidationError.
  [[nodiscard]] runtime_options resolve() const;

private:
  struct given {
    std::string flag;
    std::string key;
    std::string text;
  };

  std::optional<std::string> config_file_;
  std::vector<given> flags_;
};

} // namespace weft::cli
