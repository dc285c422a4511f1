// What the opaque handles of <weft/weft.h> are. Each mark is any number that the others are not.
#pragma once

#include <memory>
#include <stop_token>

#include <weft/weft.hpp>

#include "boundary.hpp"

namespace weft::detail::c {
struct queue_state;
}

struct weft_config : weft::detail::c::marked<0x5745'4654'4346'4731> {
  static constexpr auto noun = "config";
  weft::runtime_options options;
};

struct weft_runtime : weft::detail::c::marked<0x5745'4654'5255'4e31> {
  static constexpr auto noun = "runtime";
  weft::runtime node;
};

struct weft_endpoint : weft::detail::c::marked<0x5745'4654'454e'4431> {
  static constexpr auto noun = "endpoint";
  weft::endpoint peer;
  bool is_lent = false; ///< It is part of an entry, or an accept callback's.
};

struct weft_queue : weft::detail::c::marked<0x5745'4654'5155'4531> {
  static constexpr auto noun = "queue";
  std::shared_ptr<weft::detail::c::queue_state> state;
};

struct weft_canceller : weft::detail::c::marked<0x5745'4654'4341'4e31> {
  static constexpr auto noun = "canceller";
  std::stop_source source;
};

struct weft_region : weft::detail::c::marked<0x5745'4654'5245'4731> {
  static constexpr auto noun = "region";
  weft::region memory;
};

struct weft_grant : weft::detail::c::marked<0x5745'4654'4752'4131> {
  static constexpr auto noun = "grant";
  weft::grant right;
};

struct weft_transfer : weft::detail::c::marked<0x5745'4654'5452'4131> {
  static constexpr auto noun = "transfer";
  weft::transfer prepared;
};
