#include "sim/operator.hpp"

#include <algorithm>

namespace weft::sim {
namespace {

constexpr auto call_id = message_id{1};
constexpr auto notification_id = message_id{65535}; // Far above those of a host's own messages.
constexpr std::size_t node_memory_bytes = 600 * test::kib;

/// The value of a step that fails only when the heap is made to.
template <class Step>
auto with_memory(const Step& step) {
  auto made = step();
  while (!made && made.error().cause() == errc::limit_reached) {
    made = step();
  }
  return std::move(made).value();
}

/// What each atomic_op makes of a word, in their order, and then a compare-and-swap.
template <class T>
std::array<T, 8> results_for(T word, T operand, T expected) {
  using plain = std::make_unsigned_t<T>;
  return {static_cast<T>(static_cast<plain>(word) + static_cast<plain>(operand)),
          word & operand,
          word | operand,
          word ^ operand,
          std::min(word, operand),
          std::max(word, operand),
          operand,
          word == expected ? operand : word};
}

} // namespace

operator_host::operator_host(world& home, ledger& books, session_log& sessions,
                             operator_directory& others, slow_callbacks& slow, const runtime& node,
                             session_log::life_id life)
    : world_{&home},
      books_{&books},
      sessions_{&sessions},
      others_{&others},
      domain_{node},
      region_{make_region(node)},
      starts_{home, books, slow, node, life},
      receives_{home, books, sessions, starts_, node, life} {
  if (home.one_in(3)) {
    domain_.set_large_unexpected(memory_->policy = large_unexpected::leave_at_sender);
  }
  memory_->named = region_.descriptor();
  others[memory_->named.incarnation] = this;
  domain_.on_message(notification_id, [this](message told) {
    world_->count("transfer notified");
    books_->notified(test::label_of(told.bytes()).index);
  });
  domain_.on_call(call_id, [this, &slow](request asked) {
    books_->took_effect(asked.bytes());
    unanswered_.push_back(std::move(asked));
    if (cooperative_ || !world_->one_in(4)) {
      answer_all();
    }
    slow.maybe_take_long();
  });
}

region operator_host::make_region(const runtime& node) {
  if (world_->one_in(2)) {
    auto made = node.allocate_region(node_memory_bytes, {rights::all}).value();
    memory_ = &books_->add_node(made.bytes(), std::make_shared<region>(made));
    return made;
  }
  const auto heap = std::make_shared<test::byte_vector>(node_memory_bytes);
  memory_ = &books_->add_node(*heap, heap);
  return node.register_region(*heap, {rights::all}).value();
}

operator_host::~operator_host() {
  others_->erase(memory_->named.incarnation);
}

void operator_host::add_peer(endpoint peer) {
  std::ignore = peer.bind(starts_.reports().for_endpoints());
  peers_.push_back(std::make_shared<endpoint>(std::move(peer)));
}

std::size_t operator_host::any_size() {
  return sizeof(test::label) + world_->below(world_->one_in(5) ? largest_operation - 8 : 200);
}

void operator_host::on_event(const endpoint_event& event) {
  read_entries();
  if (event.kind == event_kind::send_failed && event.endpoint.info().channel == channel) {
    if (event.id == notification_id) {
      return books_->notification_rejected(event.cause);
    }
    world_->count("operation rejected after its buffer was free");
    books_->rejected(event.cause);
  }
}

bool operator_host::holds_callbacks() const {
  return std::ranges::any_of(peers_, [](const auto& each) { return sim::holds_callbacks(*each); });
}

grant operator_host::grant_block(const endpoint& holder, operation_record& record,
                                 block_name& name) {
  const auto offset = std::exchange(name.offset, 0);
  const auto size = record.remote->bytes.size();
  if (world_->one_in(2)) {
    return with_memory([&] { return region_.grant(holder, offset, size, rights::all); });
  }
  name.rotation = world_->below(size);
  auto options = grant_options{};
  if (world_->one_in(2)) {
    options.expires_after = world_->some_time(std::chrono::seconds{1});
    record.grant_expires_at = world_->now() + *options.expires_after;
  }
  world_->count(options.expires_after ? "list grant that expires" : "list grant");
  const auto ranges = std::array<region_range, 2>{
      {{offset + name.rotation, size - name.rotation}, {offset, name.rotation}}};
  return with_memory([&] { return region_.grant(holder, ranges, rights::all, options); });
}

operator_host::block_name operator_host::name_for(const endpoint& peer, std::size_t index) {
  auto& record = books_->at(index);
  const auto& far = *books_->find_node(record.target);
  auto name = block_name{
      far.named, static_cast<std::uint64_t>(record.remote->bytes.data() - far.bytes.data())};
  if (const auto owner = others_->find(record.target);
      owner != others_->end() && world_->one_in(2)) {
    auto& other = *owner->second;
    const auto holder = std::ranges::find(other.peers_, peer.info().session_id,
                                          [](const auto& each) { return each->info().session_id; });
    // Two ends of one session on this node would have the same id.
    if (world_->one_in(4)) {
      const auto own = other.domain_.register_region(record.remote->bytes, {rights::all}).value();
      name = {other.regions_.emplace_back(own, record.remote).first.descriptor()};
    } else if (holder != other.peers_.end() && &other != this) {
      record.holder = *holder;
      world_->count(holder->get()->info().epoch == 0 ? "grant before the first link" : "grant");
      name.region =
          other.grants_.emplace_back(other.grant_block(**holder, record, name), record.remote)
              .first.descriptor();
    }
  }
  record.forged = world_->one_in(12);
  name.region.key += record.forged ? 1 : 0;
  return name;
}

template <class Byte>
std::vector<transfer_part<Byte>> operator_host::cut_up(std::size_t index, const block_name& name,
                                                       std::size_t count) {
  const auto local = std::span{books_->at(index).local};
  auto cuts = std::set<std::size_t>{0, name.rotation, local.size()};
  for (; count > 1; --count) {
    cuts.insert(world_->below(local.size()));
  }
  auto parts = std::vector<transfer_part<Byte>>{};
  for (auto cut = cuts.begin(); *cut != local.size(); ++cut) {
    const auto offset = name.offset + (*cut + local.size() - name.rotation) % local.size();
    parts.push_back({local.subspan(*cut, *std::next(cut) - *cut), name.region, offset});
    std::swap(parts.back(), parts[world_->below(parts.size())]);
  }
  return parts;
}

void operator_host::run_transfer(const endpoint& peer, std::size_t index, const block_name& name,
                                 const operation_options& options) {
  auto& record = books_->at(index);
  const auto count = 1 + world_->below(world_->one_in(6) ? 3000 : 8);
  const auto prepared = with_memory([&] {
    return record.type == operation_type::put
               ? transfer::put(cut_up<const std::byte>(index, name, count))
               : transfer::get(cut_up<std::byte>(index, name, count));
  });
  world_->count("transfer of several frames", prepared.remote_ranges() > max_batch_parts ? 1 : 0);
  record.is_transfer = true;
  record.notifies = world_->one_in(2);
  const auto notification = test::pattern({1, static_cast<std::uint32_t>(index)});
  starts_.start(index,
                record.notifies
                    ? peer.run_and_notify(prepared, notification_id, notification, options)
                    : peer.run(prepared, options),
                nullptr);
}

void operator_host::put_or_get(const endpoint& peer, ledger::node_memory& far,
                               operation_type type) {
  auto* remote = books_->add_block(far, any_size());
  if (remote == nullptr) {
    return;
  }
  const auto index =
      books_->add({type, far.named.incarnation, test::byte_vector(remote->bytes.size()), remote});
  const auto name = name_for(peer, index);
  auto options = starts_.any_options(index, peer);
  if (world_->one_in(3)) {
    return run_transfer(peer, index, name, options);
  }
  const auto count = world_->one_in(3) && name.rotation == 0 ? 2U : 1U;
  if (type == operation_type::get) {
    const auto parts = cut_up<std::byte>(index, name, count);
    starts_.start(index, peer.get(parts, options), nullptr);
    return;
  }
  const auto parts = cut_up<const std::byte>(index, name, count);
  const auto local = std::span{books_->at(index).local};
  options.data = world_->one_in(3) ? std::optional{index} : std::nullopt;
  auto& record = books_->at(index);
  // Only a put that its target cannot reject, since the ledger follows a failed put by its outcome.
  const bool frees = books_->lossless() && !record.forged && name.region == far.named &&
                     !record.fenced && world_->one_in(3);
  record.ends_unconfirmed = frees && local.size() < large_message_bytes;
  auto put = peer.put(parts, options);
  if (starts_.start(index, frees ? std::move(put).until_buffer_free() : put, nullptr) &&
      !world_->one_in(4)) {
    call(peer, index);
  }
}

void operator_host::add_one(const endpoint& peer, const ledger::node_memory& far) {
  const auto index = books_->add({operation_type::atomic, far.named.incarnation});
  starts_.start(index,
                peer.fetch_atomic<std::uint64_t>(atomic_op::add, far.named, 0, 1,
                                                 starts_.any_options(index, peer)),
                [books = books_, index](std::uint64_t value) { books->fetched(index, value); });
}

template <class T>
void operator_host::change_word(const endpoint& peer, ledger::node_memory& far) {
  const auto* room = books_->add_block(far, 2 * sizeof(T));
  if (room == nullptr) {
    return;
  }
  const auto offset =
      (static_cast<std::size_t>(room->bytes.data() - far.bytes.data()) / sizeof(T) + 1) * sizeof(T);
  const auto place = std::span{far.bytes}.subspan(offset, sizeof(T));
  const auto before = static_cast<T>(world_->random());
  const auto operand = static_cast<T>(world_->random());
  const auto expected = world_->one_in(2) ? before : operand;
  const auto choice = world_->below(8);
  const auto widened = [](T value) -> std::uint64_t {
    return static_cast<std::make_unsigned_t<T>>(value);
  };
  std::memcpy(place.data(), &before, sizeof before);
  const auto index =
      books_->add({.type = operation_type::word,
                   .target = far.named.incarnation,
                   .word = {place, widened(before),
                            widened(results_for(before, operand, expected).at(choice))}});
  const auto options = starts_.any_options(index, peer);
  const auto op = static_cast<atomic_op>(choice);
  if (world_->one_in(2)) {
    starts_.start(index,
                  choice == 7 ? peer.compare_swap<T>(far.named, offset, expected, operand, options)
                              : peer.atomic<T>(op, far.named, offset, operand, options),
                  nullptr);
  } else {
    starts_.start(index,
                  choice == 7
                      ? peer.fetch_compare_swap<T>(far.named, offset, expected, operand, options)
                      : peer.fetch_atomic<T>(op, far.named, offset, operand, options),
                  [books = books_, index, before](T found) {
                    books->check(found == before, index, "fetched from a second application");
                  });
  }
}

void operator_host::call(const endpoint& peer, std::optional<std::size_t> behind) {
  const auto index = books_->add({.type = operation_type::call,
                                  .local = test::byte_vector(any_size()),
                                  .behind = behind,
                                  .turned_down = world_->one_in(8)});
  starts_.start(index,
                peer.call(call_id, books_->at(index).local, starts_.any_options(index, peer)),
                [books = books_, index](const parcel& reply) {
                  books->check(std::ranges::equal(reply.bytes(), books->at(index).local), index,
                               "got another's reply");
                });
}

void operator_host::send(const endpoint& peer, std::size_t size) {
  const auto index = books_->add({operation_type::tagged, 0, test::byte_vector(size)});
  auto options = starts_.any_options(index, peer);
  const auto& lasting = books_->at(index).local;
  options.data = index;
  options.inject = lasting.size() < 1000 && world_->one_in(3);
  auto fleeting = options.inject ? lasting : test::byte_vector{};
  const auto& bytes = options.inject ? fleeting : lasting;
  auto& record = books_->at(index);
  record.has_tag = world_->one_in(2);
  const bool frees = world_->one_in(5);
  record.ends_unconfirmed = frees && size < large_message_bytes;
  auto sent = record.has_tag ? peer.send_tagged(index, bytes, options) : peer.post(bytes, options);
  if (starts_.start(index, frees ? std::move(sent).until_buffer_free() : sent, nullptr,
                    options.inject)) {
    world_->count("inject", options.inject ? 1 : 0);
  }
  std::ranges::fill(fleeting, std::byte{});
}

void operator_host::fill_the_window(const endpoint& peer) {
  for (int count = 0; count < 4; ++count) {
    send(peer, 44'000 + world_->below(20'000));
  }
}

void operator_host::flush(const endpoint& peer) {
  const auto done = [this, queue = queue_of(peer),
                     before = books_->records().size()](const result<>& outcome) {
    --flushes_pending_;
    if (outcome) {
      read_entries();
      books_->flushed(queue, before);
    }
  };
  if (world_->one_in(2) ? peer.flush().then(done) : start_awaiting<void>(peer.flush(), done)) {
    ++flushes_pending_;
    world_->count("flush behind a deferred message",
                  std::ranges::any_of(books_->records(),
                                      [queue = queue_of(peer)](const operation_record& each) {
                                        return each.queue == queue && each.deferred &&
                                               !each.outcome;
                                      })
                      ? 1
                      : 0);
  }
}

void operator_host::revoke() {
  const auto revoke_all = [this](auto& lent, const char* what) {
    for (const auto& [handle, remote] : std::exchange(lent, {})) {
      remote->revoking = true;
      std::ignore =
          handle.revoke().then([home = world_, ended = remote, what](const result<>& /*done*/) {
            home->count(what);
            ledger::seal(*ended);
          });
    }
  };
  revoke_all(grants_, "revoked grant");
  revoke_all(regions_, "revoked region");
}

void operator_host::answer_all() {
  for (auto& asked : std::exchange(unanswered_, {})) {
    if (books_->at(test::label_of(asked.bytes()).index).turned_down) {
      asked.fail(error{errc::refused});
    } else {
      asked.reply(asked.bytes());
    }
  }
}

void operator_host::act(std::size_t pick) {
  std::erase_if(peers_,
                [](const auto& each) { return each->info().status == endpoint_status::closed; });
  if (peers_.empty()) {
    return;
  }
  const auto peer = *peers_[pick % peers_.size()];
  auto* far = books_->find_node(peer.info().peer_incarnation);
  for (auto left = 1 + world_->below(3); far != nullptr && left != 0; --left) {
    switch (world_->below(23)) {
      case 0:
      case 1:
      case 2: put_or_get(peer, *far, operation_type::put); break;
      case 3:
      case 4: put_or_get(peer, *far, operation_type::get); break;
      case 5:
      case 6: add_one(peer, *far); break;
      case 7: call(peer, std::nullopt); break;
      case 8:
      case 9: send(peer, any_size()); break;
      case 10: receives_.post_a_receive(peer); break;
      case 11: revoke(); break;
      case 12: answer_all(); break;
      case 13: change_word<std::uint32_t>(peer, *far); break;
      case 14: change_word<std::int32_t>(peer, *far); break;
      case 15: change_word<std::uint64_t>(peer, *far); break;
      case 16: change_word<std::int64_t>(peer, *far); break;
      case 17: send(peer, large_message_bytes - 20 + world_->below(30'000)); break;
      case 18: world_->one_in(4) ? fill_the_window(peer) : send(peer, any_size()); break;
      case 19:
      case 20: receives_.claim_a_message(peer); break;
      case 21: flush(peer); break;
      default: starts_.cancel_all();
    }
  }
}

void operator_host::cooperate() {
  cooperative_ = true;
  answer_all();
  starts_.reports().read_all();
  starts_.cooperate();
  receives_.cooperate();
}

} // namespace weft::sim
