#include "sim/starter.hpp"

#include <array>

namespace weft::sim {
namespace {

constexpr auto type_names = std::array{"put", "get", "atomic", "call", "tagged", "receive", "word"};
constexpr auto style_names = std::array{"then", "submit", "co_await"};

} // namespace

operation_options starter::any_options(std::size_t index, const endpoint& peer) {
  auto& record = books_->at(index);
  record.life = life_;
  record.peer = peer;
  record.fenced = world_->one_in(8);
  auto options = operation_options{.fence = record.fenced, .context = index};
  if (!cooperative_ && world_->one_in(8)) {
    options.timeout = world_->some_time(std::chrono::milliseconds{world_->one_in(2) ? 2 : 2000});
    record.deadline = world_->now() + *options.timeout;
  } else if (!cooperative_ && world_->one_in(8)) {
    options.stop = stops_[index].get_token();
  }
  return options;
}

starter::style starter::any_style(const operation_record& record, bool injected) {
  const auto chosen = static_cast<style>(world_->below(style_names.size()));
  // An inject's success has no entry. Nor has an operation that ends while it waits for its credit.
  const bool is_unreported = chosen == style::submit
                                 ? injected || record.type == operation_type::receive
                                 : record.peer && record.peer.credits().transmit == 0;
  return is_unreported ? style::then : chosen;
}

bool starter::note_start(std::size_t index, style how, const std::function<result<>()>& begin) {
  auto& record = books_->at(index);
  const auto watch = record.type == operation_type::receive
                         ? std::nullopt
                         : std::optional{entry_watch{record.peer}};
  const auto started = begin();
  record.origin = {thread_crew::current(), how == style::awaited};
  if (started && watch) {
    record.queue = queue_of(record.peer);
    tally_.accepted(record.peer, style_names.at(static_cast<std::size_t>(how)), watch->path());
  }
  books_->started(index, started ? error{} : started.error());
  return started.has_value();
}

void starter::note_end(std::size_t index, const error& why) {
  const auto& record = books_->at(index);
  const auto type = std::string{type_names.at(static_cast<std::size_t>(record.type))};
  const auto ending = ": " + std::string{to_string(why.code())};
  world_->count(type + ending);
  if (record.is_transfer) {
    world_->count("transfer" + ending);
  }
  if (record.deferred) {
    world_->count("deferred" + ending);
  }
  if (record.ends_unconfirmed) {
    world_->count(type + " until its buffer is free" + ending);
  }
  books_->completed(index, why);
}

void starter::cancel_all() {
  for (const auto& [index, stop] : std::exchange(stops_, {})) {
    books_->at(index).cancelled = true;
    stop.request_stop();
  }
}

} // namespace weft::sim
