// One libFuzzer program for all targets. libFuzzer ignores options that begin with two dashes.
//
//   weft_fuzz --list
//   weft_fuzz --target=NAME --write-seeds=FOLDER
//   weft_fuzz --target=NAME [libFuzzer's options] [FOLDER... | FILE...]

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <optional>

#include "fuzz/script.hpp"

namespace weft::detail::fuzz {
namespace {

const auto all_targets = std::array{&greeting_target,  &keys_target,      &frames_target,
                                    &datagrams_target, &addresses_target, &descriptors_target,
                                    &ring_target,      &services_target,  &envelopes_target};

const target* chosen_target = nullptr;

[[noreturn]] void leave(int status) {
  std::fflush(nullptr);
  std::_Exit(status);
}

std::optional<std::string> find_option(std::span<char*> arguments, std::string_view prefix) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(prefix)) {
      return std::string{argument.substr(prefix.size())};
    }
  }
  return std::nullopt;
}

void write_seeds(const std::string& folder) {
  auto number = 0;
  for (const auto& seed : chosen_target->seeds()) {
    const auto path = folder + "/seed-" + std::to_string(++number);
    auto* file = std::fopen(path.c_str(), "wb");
    if (file == nullptr || std::fwrite(seed.data(), 1, seed.size(), file) != seed.size() ||
        std::fclose(file) != 0) {
      std::perror(path.c_str());
      leave(1);
    }
  }
}

void start(std::span<char*> arguments) {
  if (find_option(arguments, "--list")) {
    for (const auto* each : all_targets) {
      std::puts(std::string{each->name}.c_str());
    }
    leave(0);
  }
  const auto name = find_option(arguments, "--target=").value_or("");
  for (const auto* each : all_targets) {
    chosen_target = each->name == name ? each : chosen_target;
  }
  if (chosen_target == nullptr) {
    std::fputs("weft_fuzz: give --target=NAME, with a name from --list\n", stderr);
    leave(2);
  }
  if (const auto folder = find_option(arguments, "--write-seeds=")) {
    write_seeds(*folder);
    leave(0);
  }
}

} // namespace

void require(bool holds, const char* promise) {
  if (!holds) {
    std::fprintf(stderr, "weft_fuzz: broken promise: %s\n", promise);
    std::abort();
  }
}

void touch(const_bytes bytes) {
  static auto scratch = std::array<std::byte, 16384>{};
  while (!bytes.empty()) {
    const auto size = std::min(bytes.size(), scratch.size());
    std::memcpy(scratch.data(), bytes.data(), size);
    asm volatile("" : : "r"(scratch.data()) : "memory"); // Or the copy would be optimised away.
    bytes = bytes.subspan(size);
  }
}

void require_printable(std::string_view text) {
  require(std::ranges::all_of(text, [](char letter) { return letter >= ' ' && letter <= '~'; }),
          "an error's text is printable");
}

} // namespace weft::detail::fuzz

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is libFuzzer's.
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  weft::detail::fuzz::start({*arguments, static_cast<std::size_t>(*count)});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  weft::detail::fuzz::chosen_target->run({reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t max_size, unsigned seed) {
  if (!weft::detail::fuzz::chosen_target->takes_script) {
    return LLVMFuzzerMutate(data, size, max_size);
  }
  auto* text = reinterpret_cast<char*>(data);
  return weft::detail::fuzz::mutate_script({text, size}, seed).copy(text, max_size);
}
