#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "support/results.hpp"

namespace weft::test {

/// A folder that is gone when the test ends.
class scratch_folder {
public:
  scratch_folder() {
    if (::mkdtemp(path_.data()) == nullptr) {
      fail("cannot make a folder");
    }
  }
  scratch_folder(const scratch_folder&) = delete;
  scratch_folder& operator=(const scratch_folder&) = delete;
  ~scratch_folder() { std::filesystem::remove_all(path_); }

  [[nodiscard]] std::string operator/(const std::string& name) const { return path_ + '/' + name; }

  /// Gives the file's path.
  std::string write(const std::string& name, // NOLINT(modernize-use-nodiscard)
                    const std::string& text) const {
    std::ofstream{*this / name, std::ios::binary} << text;
    return *this / name;
  }

private:
  std::string path_ = std::filesystem::temp_directory_path() / "weft-test-XXXXXX";
};

} // namespace weft::test
