#include "fuzz/stories.hpp"

namespace weft::detail::fuzz {
namespace {

using enum operation_kind;

constexpr std::uint32_t large_bytes = large_message_bytes + 1001;

host_order starting(operation_kind kind, std::uint32_t size, reaction id = reaction::accept,
                    std::uint8_t flags = frame_flag::confirm) {
  return {deed::start, kind, flags, id, size};
}

void both(stage& where, const host_order& order) {
  where.near(order);
  where.far(order);
}

void settle(stage& where) {
  for (int round = 0; where.exchange(); ++round) {
    require(round < 1000, "an honest conversation comes to rest");
  }
}

void small_messages(stage& where) {
  for (const auto id :
       {reaction::accept, reaction::no_handler, reaction::send, reaction::hold, reaction::fail}) {
    both(where, starting(message, 21, id));
  }
  both(where, {deed::flush});
  settle(where);
  both(where, {deed::resume});
  both(where, {deed::probe});
  settle(where);
  both(where, {deed::trim});
  both(where, {deed::finish});
}

void small_operations(stage& where) {
  for (const auto kind : {posted, tagged, put, get, atomic, call}) {
    both(where,
         starting(kind, 8, reaction::accept, frame_flag::confirm | frame_flag::has_immediate));
  }
  both(where, starting(call, 3, reaction::put_off));
  both(where, starting(call, 3, reaction::no_handler));
  both(where, {deed::flush});
  settle(where);
  both(where, {.what = deed::answer, .size = 40});
}

void large_messages(stage& where) {
  both(where, starting(message, large_bytes));
  both(where, starting(message, 5));
  both(where, starting(message, large_bytes, reaction::no_handler));
}

void large_requests(stage& where) {
  both(where, starting(get, large_bytes));
  both(where, starting(call, large_bytes, reaction::accept, frame_flag::fenced));
}

void short_of_memory(stage& where) {
  both(where, starting(call, 1, reaction::put_off));
  both(where, starting(put, large_bytes));
  both(where, starting(tagged, large_bytes));
  where.near({deed::run_short});
  settle(where);
  where.far({.what = deed::answer, .size = large_bytes});
  settle(where);
  where.near({deed::resume});
}

void deferred_messages(stage& where) {
  where.near({deed::run_short});
  where.far(starting(tagged, large_bytes));
  where.far(starting(tagged, large_bytes));
  where.far(starting(tagged, large_bytes, reaction::accept, host_order::has_deadline));
  settle(where);
  where.near({.what = deed::answer, .size = 0});
  where.near({.what = deed::answer, .size = 1});
  where.far({deed::expire});
  where.near({deed::resume});
}

void failed_puts(stage& where) {
  both(where, starting(put, 16, reaction::fail));
  both(where, starting(message, 1));
  settle(where);
  both(where, starting(put, 16));
}

void given_up(stage& where) {
  both(where, starting(call, 1, reaction::put_off, host_order::has_deadline));
  settle(where);
  both(where, {deed::hold});
  for (const auto size : {large_bytes, 9U}) {
    both(where, starting(put, size, reaction::accept, host_order::has_deadline));
    both(where, starting(get, size, reaction::accept, host_order::has_deadline));
  }
  both(where, {.what = deed::flush, .flags = host_order::has_deadline});
  settle(where);
  both(where, starting(message, 9, reaction::accept, host_order::has_deadline));
  both(where, {deed::expire});
  settle(where);
  both(where, {deed::resume});
}

void cut_short(stage& where) {
  both(where, starting(message, 30));
  both(where, starting(put, large_bytes));
  both(where, starting(get, large_bytes));
  where.exchange();
  where.relink();
  where.exchange();
  where.near({deed::revoke});
  where.relink();
}

void lost_acknowledgement(stage& where) {
  both(where, starting(message, 30, reaction::accept, 0));
  where.exchange();
  where.relink();
}

void landed_too_soon(stage& where) {
  where.far(starting(put, large_bytes));
  where.exchange();
  where.near({deed::run_short});
  settle(where);
  where.near({deed::resume});
}

void around_the_log(stage& where) {
  for (int round = 0; round < 3; ++round) {
    both(where, starting(message, 50000));
    where.far(starting(get, 60000));
    where.far(starting(get, 60000));
    settle(where);
  }
  where.near(starting(message, 50000));
  where.relink();
}

void around_the_side_ring(stage& where) {
  both(where, starting(message, 500000));
}

void transfers(stage& where) {
  for (const auto size : {100U, large_bytes}) {
    both(where, starting(put, size, reaction::fail, frame_flag::transfer | frame_flag::confirm));
    both(where, starting(put, size, reaction::accept, frame_flag::transfer | frame_flag::confirm));
    both(where, starting(get, size, reaction::accept, frame_flag::transfer));
  }
  settle(where);
  both(where, starting(put, 3 * large_bytes, reaction::accept,
                       frame_flag::transfer | host_order::has_deadline));
  where.exchange();
  both(where, {deed::expire});
}

void loans(stage& where) {
  for (const auto id : {reaction::accept, reaction::put_off, reaction::fail}) {
    both(where, starting(message, large_bytes, id, frame_flag::lent));
  }
  both(where, starting(message, large_bytes, reaction::put_off,
                       frame_flag::lent | host_order::has_deadline));
  settle(where);
  both(where, {deed::answer});
  both(where, {deed::expire});
}

void changing_windows(stage& where) {
  both(where, {.what = deed::widen, .size = 1});
  settle(where);
  where.near({deed::hold});
  for (int count = 0; count < 4; ++count) {
    where.far(starting(message, 50000));
  }
  where.far(starting(message, large_bytes));
  settle(where);
  both(where, {deed::widen});
  where.near({deed::resume});
  settle(where);
  both(where, {deed::trim});
}

constexpr auto stories = std::array{small_messages,       small_operations, large_messages,
                                    large_requests,       short_of_memory,  deferred_messages,
                                    failed_puts,          given_up,         cut_short,
                                    lost_acknowledgement, landed_too_soon,  around_the_log,
                                    around_the_side_ring, transfers,        loans,
                                    changing_windows};

} // namespace

void require_no_offence(const subject& near, const subject& far) {
  for (const auto* end : {&near, &far}) {
    if (end->offence()) {
      require(false, ("an honest peer gives no offence, but " + end->offence().message()).c_str());
    }
  }
}

std::size_t story_count() noexcept {
  return stories.size();
}

void tell_story(std::size_t index, stage& where) {
  where.relink();
  settle(where);
  stories.at(index)(where);
  settle(where);
}

} // namespace weft::detail::fuzz
