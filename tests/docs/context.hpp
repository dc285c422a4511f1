#pragma once

// What the fragments in the manual take for granted. They are never linked, so nothing is defined.

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iostream>
#include <optional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include <sys/epoll.h>

#include <caf/event_based_actor.hpp>
#include <weft/actors.hpp>
#include <weft/weft.hpp>

namespace prometheus {
class Exposer; // A page that uses one has to include its header.
} // namespace prometheus

namespace manual {

using namespace std::chrono_literals;

// weft's objects.
extern weft::runtime_options options;
extern weft::runtime node;
extern weft::endpoint peer;
extern weft::region pool;
extern weft::region_slice block;
extern weft::region_descriptor region;
extern weft::gateway gateway;
extern const weft::message_id id;
extern const weft::message_id lookup;
extern const weft::message_id data_id;
extern const weft::message_id end_id;

// The host's data.
struct lookup_table {
  [[nodiscard]] std::span<const std::byte> find(std::span<const std::byte> key) const;
};
extern lookup_table table;
extern std::span<std::byte> bytes;
extern std::vector<std::byte> key;
extern std::uint64_t cookie;
extern std::string_view flag;

// The host's event loop, actors and metrics.
extern bool running;
extern int epoll;
extern std::array<epoll_event, 16> events;
extern caf::event_based_actor* self;
extern caf::actor watcher;
extern prometheus::Exposer exposer;

// The host's functions.
void add_to_epoll(int descriptor);
void forget(std::uint64_t cookie);
void my_log(std::string_view level, std::string_view text);
void store(weft::message_id id, std::span<const std::byte> bytes);

} // namespace manual
