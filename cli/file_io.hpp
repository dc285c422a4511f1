#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

// All of these may block for any length of time, and throw `failure`.

namespace weft::cli {

class input_file {
public:
  /// The path `-` means standard input.
  explicit input_file(const std::string& path);
  input_file(const input_file&) = delete;
  input_file& operator=(const input_file&) = delete;
  ~input_file();

  /// Waits for the first byte only, so that a trickle is passed on promptly. Gives 0 at the end.
  [[nodiscard]] std::size_t read_some(std::span<std::byte> buffer) const;

  /// How much there was to read at the start, if that is known.
  [[nodiscard]] std::optional<std::uint64_t> size() const noexcept { return size_; }

private:
  std::string name_;
  int descriptor_;
  std::optional<std::uint64_t> size_;
};

/// Writes all of `bytes` to standard output.
void write_output(std::span<const std::byte> bytes);

/// Brings out the write errors that a network file system holds back until a close.
void finish_output();

} // namespace weft::cli
