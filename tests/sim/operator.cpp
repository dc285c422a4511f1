#include "sim/operator.hpp"

#include <algorithm>

#include "sim/awaiting.hpp"

namespace weft::sim {
namespace {

constexpr auto call_id = message_id{1};
constexpr std::size_t largest_operation = 130'000;
constexpr auto type_names = std::array{"put", "get", "atomic", "call", "tagged", "receive", "word"};
constexpr auto any_tag = tag_pattern{0, ~std::uint64_t{0}};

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
                             operator_directory& others, const runtime& node)
    : world_{&home},
      books_{&books},
      sessions_{&sessions},
      others_{&others},
      domain_{node},
      memory_{&books.add_node()},
      region_{node.register_region(memory_->bytes, {rights::all}).value()},
      reports_{std::make_shared<report_checker>(home, books, node)} {
  memory_->named = region_.descriptor();
  others[memory_->named.incarnation] = this;
  domain_.on_call(call_id, [this](request asked) {
    books_->took_effect(asked.bytes());
    unanswered_.push_back(std::move(asked));
    if (cooperative_ || !world_->one_in(4)) {
      answer_all();
    }
  });
}

operator_host::~operator_host() {
  others_->erase(memory_->named.incarnation);
}

void operator_host::add_peer(endpoint peer) {
  std::ignore = peer.bind(reports_->for_endpoints());
  peers_.push_back(std::make_shared<endpoint>(std::move(peer)));
}

std::size_t operator_host::any_size() {
  return sizeof(test::label) + world_->below(world_->one_in(5) ? largest_operation - 8 : 200);
}

operation_options operator_host::any_options(std::size_t index, const endpoint& peer) {
  auto& record = books_->at(index);
  record.life = memory_->named.incarnation;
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

template <class T, class Use>
bool operator_host::start(std::size_t index, const pending<T>& operation, Use use, bool injected) {
  const auto done = [books = books_, home = world_, reports = reports_, index, use,
                     injected](const result<T>& outcome) {
    if constexpr (!std::is_same_v<T, receipt>) {
      reports->check(index, outcome ? errc::none : outcome.error().code(), injected);
    }
    if constexpr (!std::is_void_v<T>) {
      if (outcome) {
        use(*outcome);
      }
    }
    const auto why = outcome ? error{} : outcome.error();
    home->count(std::string{type_names.at(static_cast<std::size_t>(books->at(index).type))} + ": " +
                std::string{to_string(why.code())});
    books->completed(index, why);
  };
  // One that ends while it still waits for its credit has no entry, which the checker would miss.
  const bool awaits = books_->at(index).peer.credits().transmit != 0 && world_->one_in(3);
  books_->at(index).awaited = awaits;
  world_->count(awaits ? "awaited operation" : "operation with a callback");
  const auto started = awaits ? start_awaiting<T>(operation, done) : operation.then(done);
  books_->started(index, started ? error{} : started.error());
  return started.has_value();
}

region_descriptor operator_host::name_for(const endpoint& peer, std::size_t index,
                                          std::uint64_t& offset) {
  auto& record = books_->at(index);
  const auto& far = *books_->find_node(record.target);
  auto named = far.named;
  offset = static_cast<std::uint64_t>(record.remote->bytes.data() - far.bytes.data());
  if (const auto owner = others_->find(record.target);
      owner != others_->end() && world_->one_in(2)) {
    auto& other = *owner->second;
    const auto holder = std::ranges::find(other.peers_, peer.info().session_id,
                                          [](const auto& each) { return each->info().session_id; });
    // Two ends of one session on this node would have the same id.
    if (world_->one_in(4)) {
      const auto own = other.domain_.register_region(record.remote->bytes, {rights::all}).value();
      named = other.regions_.emplace_back(own, record.remote).first.descriptor();
      offset = 0;
    } else if (holder != other.peers_.end() && &other != this) {
      record.holder = *holder;
      world_->count(holder->get()->info().epoch == 0 ? "grant before the first link" : "grant");
      auto granted =
          other.region_.grant(**holder, offset, record.remote->bytes.size(), rights::all);
      named = other.grants_.emplace_back(granted.value(), record.remote).first.descriptor();
      offset = 0;
    }
  }
  record.forged = world_->one_in(12);
  named.key += record.forged ? 1 : 0;
  return named;
}

void operator_host::put_or_get(const endpoint& peer, ledger::node_memory& far,
                               operation_type type) {
  auto* remote = books_->add_block(far, any_size());
  if (remote == nullptr) {
    return;
  }
  const auto index =
      books_->add({type, far.named.incarnation, test::byte_vector(remote->bytes.size()), remote});
  std::uint64_t offset = 0;
  const auto named = name_for(peer, index, offset);
  auto options = any_options(index, peer);
  const auto local = std::span{books_->at(index).local};
  const auto cut = world_->one_in(3) ? world_->below(local.size()) : 0;
  if (type == operation_type::get) {
    const auto parts = std::array<get_part, 2>{
        {{local.subspan(cut), named, offset + cut}, {local.first(cut), named, offset}}};
    start(index, peer.get(parts, options), nullptr);
    return;
  }
  const auto parts = std::array<put_part, 2>{
      {{local.subspan(cut), named, offset + cut}, {local.first(cut), named, offset}}};
  options.data = world_->one_in(3) ? std::optional{index} : std::nullopt;
  if (start(index, peer.put(parts, options), nullptr) && !world_->one_in(4)) {
    call(peer, index);
  }
}

void operator_host::add_one(const endpoint& peer, const ledger::node_memory& far) {
  const auto index = books_->add({operation_type::atomic, far.named.incarnation});
  start(index,
        peer.fetch_atomic<std::uint64_t>(atomic_op::add, far.named, 0, 1, any_options(index, peer)),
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
  const auto options = any_options(index, peer);
  const auto op = static_cast<atomic_op>(choice);
  if (world_->one_in(2)) {
    start(index,
          choice == 7 ? peer.compare_swap<T>(far.named, offset, expected, operand, options)
                      : peer.atomic<T>(op, far.named, offset, operand, options),
          nullptr);
  } else {
    start(index,
          choice == 7 ? peer.fetch_compare_swap<T>(far.named, offset, expected, operand, options)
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
  start(index, peer.call(call_id, books_->at(index).local, any_options(index, peer)),
        [books = books_, index](const parcel& reply) {
          books->check(std::ranges::equal(reply.bytes(), books->at(index).local), index,
                       "got another's reply");
        });
}

void operator_host::send(const endpoint& peer) {
  const auto index = books_->add({operation_type::tagged, 0, test::byte_vector(any_size())});
  auto options = any_options(index, peer);
  const auto& lasting = books_->at(index).local;
  options.data = index;
  options.inject = lasting.size() < 1000 && world_->one_in(3);
  auto fleeting = options.inject ? lasting : test::byte_vector{};
  const auto& bytes = options.inject ? fleeting : lasting;
  const bool plain = world_->one_in(2);
  if (start(index, plain ? peer.post(bytes, options) : peer.send_tagged(index, bytes, options),
            nullptr, options.inject)) {
    world_->count("inject", options.inject ? 1 : 0);
  }
  std::ranges::fill(fleeting, std::byte{});
}

void operator_host::receive(const endpoint& from, std::optional<tag_pattern> wanted) {
  const auto index =
      books_->add({operation_type::receive, 0, test::byte_vector(largest_operation)});
  auto& buffer = books_->at(index).local;
  const auto options = any_options(index, from);
  const auto posted_in = from ? sessions_->session_of(from) : 0;
  const auto on = [&](const auto& place) {
    return wanted ? place.receive_tagged(*wanted, buffer, options) : place.receive(buffer, options);
  };
  start(index, from ? on(from) : on(domain_),
        [books = books_, home = world_, &buffer, wanted, from, posted_in,
         log = sessions_](const receipt& got) {
          const auto sent = test::label_of(buffer).index;
          const bool exact = wanted && wanted->ignore == 0;
          books->check(
              got.data == sent && got.tag == (wanted ? sent : 0) && (!exact || sent == wanted->tag),
              sent, "came with another's tag or data, or to the wrong receive");
          books->took_effect(std::span{buffer}.first(got.size));
          books->received(sent, got);
          // Its session can end between the match and this callback, but not before the posting.
          books->check(!from || !got.from_earlier_session || log->session_of(from) != posted_in,
                       sent, "came from an earlier session");
          home->count("received from an earlier session", got.from_earlier_session ? 1 : 0);
          home->count(exact    ? "received by exact tag"
                      : wanted ? "received by any tag"
                               : "received untagged");
        });
}

void operator_host::cancel_all() {
  for (const auto& [index, stop] : std::exchange(stops_, {})) {
    books_->at(index).cancelled = true;
    stop.request_stop();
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

void operator_host::act() {
  std::erase_if(peers_,
                [](const auto& each) { return each->info().status == endpoint_status::closed; });
  if (peers_.empty()) {
    return;
  }
  const auto peer = *peers_[world_->below(peers_.size())];
  auto* far = books_->find_node(peer.info().peer_incarnation);
  for (auto left = 1 + world_->below(4); far != nullptr && left != 0; --left) {
    switch (world_->below(18)) {
      case 0:
      case 1:
      case 2: put_or_get(peer, *far, operation_type::put); break;
      case 3:
      case 4: put_or_get(peer, *far, operation_type::get); break;
      case 5:
      case 6: add_one(peer, *far); break;
      case 7: call(peer, std::nullopt); break;
      case 8:
      case 9: send(peer); break;
      case 10:
        receive(world_->one_in(2) ? peer : endpoint{},
                world_->one_in(2) ? std::optional{any_tag} : std::nullopt);
        break;
      case 11: revoke(); break;
      case 12: answer_all(); break;
      case 13: change_word<std::uint32_t>(peer, *far); break;
      case 14: change_word<std::int32_t>(peer, *far); break;
      case 15: change_word<std::uint64_t>(peer, *far); break;
      case 16: change_word<std::int64_t>(peer, *far); break;
      default: cancel_all();
    }
  }
}

void operator_host::cooperate() {
  cooperative_ = true;
  answer_all();
  reports_->read_all();
  for (int count = 0; count < 4; ++count) {
    if (const auto waiting = domain_.probe(any_tag)) {
      receive({}, tag_pattern{waiting->tag});
    } else if (domain_.probe(std::nullopt)) {
      receive({}, std::nullopt);
    }
  }
}

} // namespace weft::sim
