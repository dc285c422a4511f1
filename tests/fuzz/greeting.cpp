// The handshake's connection, read in pieces by either role, with a key or without.

#include <optional>

#include "fuzz/fakes.hpp"
#include "fuzz/script.hpp"
#include "fuzz/tls_peer.hpp"
#include "transport/control_channel.hpp"

namespace weft::detail::fuzz {
namespace {

/// Gives the message that `bytes` are, if they are exactly one.
std::optional<handshake::message> decode_checked(std::string_view bytes) {
  if (handshake::expected_bytes(bytes) != bytes.size()) {
    return std::nullopt;
  }
  auto decoded = handshake::decode(bytes);
  if (!decoded) {
    return std::nullopt;
  }
  // Not the same bytes: unknown fields are dropped, and any byte but zero is true.
  const auto encoded = handshake::encode(*decoded);
  require(encoded.size() <= bytes.size() && handshake::expected_bytes(encoded) == encoded.size(),
          "a message is no longer than the bytes that it came from");
  const auto again = handshake::decode(encoded);
  require(again && again->index() == decoded->index() && handshake::encode(*again) == encoded,
          "a message survives encoding and decoding");
  if (const auto* hello = std::get_if<handshake::hello>(&*decoded)) {
    require(hello->name.size() <= max_name_bytes, "a peer's name has a limit");
    if (const auto compatible = handshake::check_compatible({}, *hello); !compatible) {
      require_printable(compatible.error().message());
    }
  }
  return std::move(*decoded);
}

class greeting_rig final : public player {
public:
  enum class verb : std::uint8_t {
    arrive,      ///< Bytes on the connection.
    say,         ///< Bytes from the peer: in a record, if it has a key.
    shake_hands, ///< u16 place and u8 bits to flip in the peer's next flight of TLS.
    send,        ///< A message for the side under test to send.
    limit,       ///< u8 most bytes for a read, less one; u16 for a write.
    close,
    last = close,
  };

  /// The first step.
  struct setting {
    bool accepts = false;
    bool has_key = false;
    bool peer_has_wrong_key = false;
  };

  void play(step next) override {
    if (!channel_) {
      setting_ = {next.take_flag(), next.take_flag(), next.take_flag()};
      channel_.emplace(std::make_unique<memory_stream>(connection_),
                       setting_.accepts ? role::acceptor : role::dialler,
                       setting_.has_key ? right_key() : nullptr);
    } else if (!failed_) {
      act(next);
      receive();
    }
  }

  [[nodiscard]] std::size_t received() const noexcept { return received_; }

private:
  void act(step& next) {
    switch (next.take_choice<verb>()) {
      case verb::arrive: connection_.incoming += text_of_bytes(next.rest()); break;
      case verb::say:
        std::ignore = decode_checked(text_of_bytes(next.rest()));
        said_.emplace_back(text_of_bytes(next.rest()));
        connection_.incoming += setting_.has_key ? peer().say(next.rest()) : said_.back();
        break;
      case verb::shake_hands: {
        auto flight = peer().say();
        const auto place = next.take<std::uint16_t>();
        if (place < flight.size()) {
          flight[place] = static_cast<char>(flight[place] ^ next.take<char>());
        }
        connection_.incoming += flight;
        break;
      }
      case verb::send:
        if (const auto message = decode_checked(text_of_bytes(next.rest()))) {
          const auto sent = channel_->send(*message);
          failed_ = !sent && sent.error().code() != errc::would_block;
        }
        break;
      case verb::limit:
        connection_.max_read_bytes = std::size_t{next.take<std::uint8_t>()} + 1;
        connection_.max_write_bytes = next.take<std::uint16_t>();
        break;
      case verb::close: connection_.closed = true; break;
    }
  }

  /// It has heard all that was written to it.
  tls_peer& peer() {
    if (!peer_) {
      peer_.emplace(setting_.peer_has_wrong_key ? wrong_key() : right_key(),
                    setting_.accepts ? role::dialler : role::acceptor);
    }
    peer_->hear(bytes_of_text(std::exchange(connection_.outgoing, {})));
    return *peer_;
  }

  void receive() {
    for (auto more = !failed_; more;) {
      const auto before = connection_.read_bytes;
      const auto outcome = channel_->receive();
      if (!outcome) {
        require_printable(outcome.error().message());
        failed_ = true;
        return;
      }
      if (*outcome) {
        check_message(**outcome);
      }
      more = connection_.read_bytes != before;
    }
    require(failed_ || connection_.read_bytes == connection_.incoming.size(),
            "a channel reads on until it fails");
  }

  void check_message(const handshake::message& message) {
    ++received_;
    const auto is_it = [&](std::string_view bytes) {
      const auto meant = decode_checked(bytes);
      return meant && handshake::encode(*meant) == handshake::encode(message);
    };
    if (setting_.has_key) {
      require(peer_ && !setting_.peer_has_wrong_key && channel_->security()->established(),
              "nothing is taken from a peer without the key");
      require(std::ranges::any_of(said_, is_it), "a message is one that the peer has encrypted");
    } else {
      const auto start = std::exchange(message_end_, connection_.read_bytes);
      require(is_it(std::string_view{connection_.incoming}.substr(start, message_end_ - start)),
              "a channel reads one message, and nothing past its end");
    }
  }

  setting setting_;
  connection_state connection_;
  std::optional<control_channel> channel_;
  std::optional<tls_peer> peer_;
  corpus said_;
  std::size_t message_end_ = 0;
  std::size_t received_ = 0;
  bool failed_ = false; ///< Its owner would have dropped the connection.
};

corpus one_message_of_each_type() {
  return {handshake::encode(handshake::hello{.incarnation = 1, .name = "node"}),
          handshake::encode(
              handshake::request{.epoch = 1, .channel = "channel", .session_secret = {1, 2}}),
          handshake::encode(handshake::welcome{.transports = handshake::bit_of(transport::tcp)}),
          handshake::encode(handshake::refusal{handshake::reason::stale_epoch, 2}),
          handshake::encode(handshake::proposal{transport::shm, "details"}),
          handshake::encode(handshake::proposal_reply{true, false, "details"}),
          handshake::encode(handshake::commit{"1"}),
          handshake::encode(handshake::inquiry{}),
          handshake::encode(handshake::page{true, "status"})};
}

std::string record_greeting(greeting_rig::setting setting) {
  using verb = greeting_rig::verb;
  const auto messages = one_message_of_each_type();
  auto rig = greeting_rig{};
  auto notes = recorder{rig};
  notes.add(setting);
  notes.add(verb::limit, std::uint8_t{6}, std::uint16_t{4096});
  if (!setting.accepts) {
    notes.add(verb::send, bytes_of_text(messages.front()));
  }
  for (int flight = 0; setting.has_key && flight < 2; ++flight) {
    notes.add(verb::shake_hands, std::uint16_t{0}, std::uint8_t{0});
  }
  for (const auto& message : messages) {
    notes.add(verb::say, bytes_of_text(message));
  }
  notes.add(verb::send, bytes_of_text(messages.back()));
  notes.add(verb::close);
  require(rig.received() == (setting.peer_has_wrong_key ? 0 : messages.size()),
          "an honest peer with the key is heard");
  return notes.script();
}

corpus greeting_seeds() {
  auto seeds = corpus{};
  for (const bool accepts : {false, true}) {
    seeds.push_back(record_greeting({accepts, false, false}));
    seeds.push_back(record_greeting({accepts, true, false}));
    seeds.push_back(record_greeting({accepts, true, true}));
  }
  return seeds;
}

void run_greeting(std::string_view input) {
  auto rig = greeting_rig{};
  play_script(input, rig);
}

} // namespace

const target greeting_target{"greeting", run_greeting, greeting_seeds, true};

} // namespace weft::detail::fuzz
