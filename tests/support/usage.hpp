#pragma once

#include <sys/types.h>

#include <filesystem>
#include <fstream>
#include <string>

namespace weft::test {

/// What a process has used so far.
struct usage {
  [[nodiscard]] static usage of(pid_t process) {
    const auto folder = std::filesystem::path{"/proc"} / std::to_string(process);
    auto used =
        usage{.descriptors = std::distance(std::filesystem::directory_iterator{folder / "fd"}, {})};
    auto status = std::ifstream{folder / "status"};
    for (auto line = std::string{}; std::getline(status, line);) {
      used.bytes += line.starts_with("RssAnon:") ? 1024 * std::stod(line.substr(8)) : 0;
    }
    auto maps = std::ifstream{folder / "maps"};
    for (auto line = std::string{}; std::getline(maps, line);) {
      used.shared_mappings += line.find("/memfd:") != std::string::npos ? 1 : 0;
    }
    for (const auto& task : std::filesystem::directory_iterator{folder / "task"}) {
      double nanoseconds = 0;
      std::ifstream{task.path() / "schedstat"} >> nanoseconds;
      used.busy_s += nanoseconds / 1e9;
    }
    return used;
  }

  double bytes = 0; ///< Resident, without files and shared memory.
  double busy_s = 0;
  std::ptrdiff_t descriptors = 0;
  std::ptrdiff_t shared_mappings = 0; ///< Rings and regions, whose descriptors may be closed.
};

} // namespace weft::test
