#include "sim/operator.hpp"

#include <algorithm>

namespace weft::sim {
namespace {

constexpr auto call_id = message_id{1};
constexpr std::size_t largest_operation = 130'000;
constexpr auto type_names = std::array{"put", "get", "atomic", "call", "tagged", "receive"};

} // namespace

operator_host::operator_host(world& home, ledger& books, operator_directory& others,
                             const runtime& node)
    : world_{&home},
      books_{&books},
      others_{&others},
      domain_{node},
      memory_{&books.add_node()},
      region_{node.register_region(memory_->bytes, {rights::all}).value()} {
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

std::size_t operator_host::any_size() {
  return sizeof(test::label) + world_->below(world_->one_in(5) ? largest_operation - 8 : 200);
}

operation_options operator_host::any_options(std::size_t index) {
  auto options = operation_options{.fence = world_->one_in(8)};
  if (!cooperative_ && world_->one_in(8)) {
    options.timeout = world_->some_time(std::chrono::milliseconds{world_->one_in(2) ? 2 : 2000});
  } else if (!cooperative_ && world_->one_in(8)) {
    options.stop = stops_.emplace_back().get_token();
  }
  books_->at(index).limited = options.timeout || options.stop.token().stop_possible();
  return options;
}

template <class T, class Use>
bool operator_host::start(std::size_t index, const pending<T>& operation, Use use) {
  const auto done = [books = books_, home = world_, index, use](const result<T>& outcome) {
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
  return books_->at(index).accepted = operation.then(done).has_value();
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
                                          [](const auto& each) { return each.info().session_id; });
    // Two ends of one session on this node would have the same id.
    if (holder != other.peers_.end() && &other != this) {
      auto granted = other.region_.grant(*holder, offset, record.remote->bytes.size(), rights::all);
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
  const auto options = any_options(index);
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
  if (start(index, peer.put(parts, options), nullptr) && !world_->one_in(4)) {
    call(peer, index);
  }
}

void operator_host::add_one(const endpoint& peer, const ledger::node_memory& far) {
  const auto index = books_->add({operation_type::atomic, far.named.incarnation});
  start(index,
        peer.fetch_atomic<std::uint64_t>(atomic_op::add, far.named, 0, 1, any_options(index)),
        [books = books_, index](std::uint64_t value) { books->fetched(index, value); });
}

void operator_host::call(const endpoint& peer, std::optional<std::size_t> behind) {
  const auto index = books_->add(
      {.type = operation_type::call, .local = test::byte_vector(any_size()), .behind = behind});
  start(index, peer.call(call_id, books_->at(index).local, any_options(index)),
        [books = books_, index](const parcel& reply) {
          books->check(std::ranges::equal(reply.bytes(), books->at(index).local), index,
                       "got another's reply");
        });
}

void operator_host::send_tagged(const endpoint& peer) {
  const auto index = books_->add({operation_type::tagged, 0, test::byte_vector(any_size())});
  start(index, peer.send_tagged(index, books_->at(index).local, any_options(index)), nullptr);
}

void operator_host::receive(const endpoint& from) {
  const auto index =
      books_->add({operation_type::receive, 0, test::byte_vector(largest_operation)});
  const auto any_tag = tag_pattern{0, ~std::uint64_t{0}};
  auto& buffer = books_->at(index).local;
  const auto options = any_options(index);
  start(index,
        from ? from.receive_tagged(any_tag, buffer, options)
             : domain_.receive_tagged(any_tag, buffer, options),
        [books = books_, &buffer](const receipt& got) {
          books->check(test::label_of(buffer).index == got.tag, got.tag, "came with another's tag");
          books->took_effect(std::span{buffer}.first(got.size));
        });
}

void operator_host::revoke() {
  for (const auto& [granted, remote] : std::exchange(grants_, {})) {
    remote->revoking = true;
    std::ignore = granted.revoke().then([home = world_, ended = remote](const result<>& /*done*/) {
      home->count("revoked grant");
      ledger::seal(*ended);
    });
  }
}

void operator_host::answer_all() {
  for (auto& asked : std::exchange(unanswered_, {})) {
    asked.reply(asked.bytes());
  }
}

void operator_host::act() {
  std::erase_if(peers_,
                [](const auto& each) { return each.info().status == endpoint_status::closed; });
  if (peers_.empty()) {
    return;
  }
  const auto peer = peers_[world_->below(peers_.size())];
  auto* far = books_->find_node(peer.info().peer_incarnation);
  for (auto left = 1 + world_->below(4); far != nullptr && left != 0; --left) {
    switch (world_->below(14)) {
      case 0:
      case 1:
      case 2: put_or_get(peer, *far, operation_type::put); break;
      case 3:
      case 4: put_or_get(peer, *far, operation_type::get); break;
      case 5:
      case 6: add_one(peer, *far); break;
      case 7: call(peer, std::nullopt); break;
      case 8:
      case 9: send_tagged(peer); break;
      case 10: receive(world_->one_in(2) ? peer : endpoint{}); break;
      case 11: revoke(); break;
      case 12: answer_all(); break;
      default: std::ranges::for_each(std::exchange(stops_, {}), &std::stop_source::request_stop);
    }
  }
}

void operator_host::cooperate() {
  cooperative_ = true;
  answer_all();
  for (int count = 0; count < 4 && domain_.probe(tag_pattern{0, ~std::uint64_t{0}}); ++count) {
    receive({});
  }
}

} // namespace weft::sim
