#include "sim/receiver.hpp"

namespace weft::sim {
namespace {

constexpr auto any_tag = tag_pattern{0, ~std::uint64_t{0}};

/// A message's remote data is its place in the ledger.
std::size_t index_of(const receipt& seen) {
  return seen.data.value_or(~std::size_t{0});
}

} // namespace

std::optional<tag_pattern> receiver::any_pattern() {
  return world_->one_in(2) ? std::optional{any_tag} : std::nullopt;
}

void receiver::post_a_receive(const endpoint& peer) {
  const auto from = world_->one_in(2) ? peer : endpoint{};
  receive(from, any_pattern());
}

void receiver::claim_a_message(const endpoint& peer) {
  const auto from = world_->one_in(2) ? peer : endpoint{};
  claim(from, any_pattern());
  if (world_->one_in(2)) {
    settle_claims();
  }
}

void receiver::receive(const endpoint& from, std::optional<tag_pattern> wanted) {
  const auto index =
      books_->add({operation_type::receive, 0, test::byte_vector(largest_operation)});
  auto& buffer = books_->at(index).local;
  const auto options = starts_->any_options(index, from);
  const auto posted_in = from ? sessions_->session_of(from) : 0;
  const auto on = [&](const auto& place) {
    return wanted ? place.receive_tagged(*wanted, buffer, options) : place.receive(buffer, options);
  };
  const auto use = [this, index, &buffer, wanted, from, posted_in](const receipt& got) {
    const auto sent = test::label_of(buffer).index;
    const bool exact = wanted && wanted->ignore == 0;
    books_->check(
        got.data == sent && got.tag == (wanted ? sent : 0) && (!exact || sent == wanted->tag), sent,
        "came with another's tag or data, or to the wrong receive");
    books_->took_effect(std::span{buffer}.first(got.size));
    books_->received(sent, got, index, exact);
    // Its session can end between the match and this callback, but not before the posting.
    books_->check(!from || !got.from_earlier_session || sessions_->session_of(from) != posted_in,
                  sent, "came from an earlier session");
    world_->count("received from an earlier session", got.from_earlier_session ? 1 : 0);
    world_->count(exact    ? "received by exact tag"
                  : wanted ? "received by any tag"
                           : "received untagged");
  };
  starts_->start(index, from ? on(from) : on(domain_), use);
}

void receiver::claim(const endpoint& from, std::optional<tag_pattern> wanted) {
  const auto probed = from ? from.probe(wanted) : domain_.probe(wanted);
  const auto claimed = from ? from.claim(wanted) : domain_.claim(wanted);
  if (!probed && !claimed) {
    return;
  }
  const auto sent = index_of(claimed ? claimed->info() : *probed);
  books_->check(probed && claimed && index_of(*probed) == sent, sent,
                "was not what both a probe and a claim found");
  if (claimed) {
    books_->check(claimed->info().tag == (wanted ? sent : 0), sent, "was claimed with a wrong tag");
    books_->claimed(sent, claimed->info(), life_);
    claims_.push_back(*claimed);
  }
}

bool receiver::receive_claimed(const claimed_message& claimed) {
  const auto sent = index_of(claimed.info());
  const auto index = books_->add({.type = operation_type::receive,
                                  .local = test::byte_vector(claimed.info().size),
                                  .claim_of = sent});
  auto& buffer = books_->at(index).local;
  const auto use = [this, index, sent, &buffer](const receipt& got) {
    books_->check(test::label_of(buffer).index == sent && got.data == sent, sent,
                  "was claimed, and another message was received");
    books_->took_effect(std::span{buffer}.first(got.size));
    books_->received(sent, got, index, false);
    world_->count(books_->at(sent).deferred ? "claim received: deferred" : "claim received");
  };
  return starts_->start(index, claimed.receive(buffer, starts_->any_options(index, {})), use);
}

void receiver::settle_claims() {
  for (const auto& claimed : std::exchange(claims_, {})) {
    const auto choice = world_->below(4);
    if (choice < 2 && receive_claimed(claimed)) {
      continue;
    }
    const auto sent = index_of(claimed.info());
    books_->discarded(sent);
    const auto how = std::string{choice == 2 ? "claim discarded" : "claim destroyed"};
    world_->count(books_->at(sent).deferred ? how + ": deferred" : how);
    if (choice == 2) {
      claimed.discard();
    }
  }
}

void receiver::cooperate() {
  for (int count = 0; count < 4; ++count) {
    const auto tagged = domain_.probe(any_tag);
    if (!tagged && !domain_.probe(std::nullopt)) {
      break;
    }
    if (world_->one_in(2)) {
      claim({}, tagged ? std::optional{any_tag} : std::nullopt);
    } else {
      receive({}, tagged ? std::optional{tag_pattern{tagged->tag}} : std::nullopt);
    }
  }
  settle_claims();
}

} // namespace weft::sim
