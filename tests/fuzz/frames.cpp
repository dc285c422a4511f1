// A byte stream of frames, cut anywhere, through stream_codec into a session that has work open.

#include <optional>

#include "fuzz/stories.hpp"
#include "fuzz/tls_peer.hpp"
#include "transport/stream_codec.hpp"

namespace weft::detail::fuzz {
namespace {

class frames_rig final : public player {
public:
  enum class verb : std::uint8_t {
    feed,          ///< The bytes.
    feed_in_parts, ///< u16 size of a read, less one; the bytes.
    feed_often,    ///< u8 times; the bytes.
    feed_gap,      ///< u16 size.
    drain,         ///< u32 most bytes to take of the session's output.
    host,          ///< host_order.
    relink,
    encrypt, ///< The next link is encrypted.
    damage,  ///< Bytes that are not encrypted, whether the link is or not.
    last = damage,
  };

  frames_rig() { tested.has_long_path = true; }
  ~frames_rig() { tested.detach(); }

  void play(step next) override {
    const auto what = next.take_choice<verb>();
    if (what == verb::host) {
      tested.carry_out(next.take<host_order>());
    } else if (what == verb::relink) {
      relink();
    } else if (what == verb::encrypt) {
      encrypt_next_ = !peer_; // Once, since a handshake takes longer than all the rest.
    } else if (tested.linked()) {
      use_link(what, next);
    }
    tested.check();
  }

  subject tested;
  std::string* output = nullptr; ///< If set, it gets what is drained.

private:
  static constexpr std::size_t chunk_bytes = std::size_t{32} << 10U;
  static constexpr std::size_t whole = ~std::size_t{0};

  void relink() {
    tested.detach();
    tested.attach(nullptr, [] {});
    codec_.emplace(tested.talk(), chunk_bytes,
                   std::exchange(encrypt_next_, false)
                       ? peer_.emplace(right_key(), role::dialler).connect()
                       : nullptr);
  }

  void use_link(verb what, step& next) {
    switch (what) {
      case verb::feed: say(next.rest(), whole); break;
      case verb::feed_in_parts: {
        const auto size = std::size_t{next.take<std::uint16_t>()} + 1;
        say(next.rest(), std::max(size, next.rest().size() / 64));
        codec_->trim();
        break;
      }
      case verb::feed_often:
        for (auto times = next.take<std::uint8_t>(); times != 0 && repeats_left_ != 0; --times) {
          --repeats_left_;
          say(next.rest(), whole);
        }
        break;
      case verb::feed_gap:
        // A verbs link leaves out whole words only.
        if (!codec_->is_encrypted() && codec_->plain_input().alignment() == 0) {
          note(codec_->plain_input().feed_gap(next.take<std::uint16_t>() & ~7U));
        }
        break;
      case verb::drain: drain(next.take<std::uint32_t>()); break;
      default: feed(next.rest(), whole); break;
    }
  }

  void say(const_bytes plain, std::size_t read_bytes) {
    if (codec_->is_encrypted()) {
      feed(bytes_of_text(peer_->say(plain)), read_bytes);
    } else {
      feed(plain, read_bytes);
    }
  }

  void feed(const_bytes bytes, std::size_t read_bytes) {
    auto& decoder = codec_->plain_input();
    while (!bytes.empty() && tested.linked()) {
      auto part = bytes.first(std::min(bytes.size(), read_bytes));
      if (const auto direct = decoder.direct_target(); !direct.empty() && !codec_->is_encrypted()) {
        part = part.first(std::min(part.size(), direct.size()));
        direct.fill_from(part);
        note(decoder.fed_directly(part.size()));
      } else {
        // Memory of its own, so that reading past its end or after the call is seen.
        const auto offset = decoder.alignment();
        auto* block = static_cast<std::byte*>(::operator new(offset + part.size()));
        copy_bytes(block + offset, part);
        note(codec_->feed({block + offset, part.size()}));
        ::operator delete(block);
      }
      bytes = bytes.subspan(part.size());
    }
  }

  void note(bool alive) const {
    require(alive == tested.linked(), "the decoder stops when the link is gone, and only then");
  }

  void drain(std::size_t limit) {
    while (limit != 0 && tested.linked()) {
      const auto parts = codec_->pending();
      if (parts.empty()) {
        return;
      }
      require(!parts.front().empty(), "no part of the output is empty");
      const auto part = parts.front().first(std::min(limit, parts.front().size()));
      touch(part);
      require(!codec_->is_encrypted() || peer_->hear(part) || tested.offence(),
              "the peer can open what is encrypted");
      if (output != nullptr) {
        *output += text_of_bytes(part);
      }
      limit -= part.size();
      codec_->consume(part.size());
    }
  }

  std::optional<tls_peer> peer_;
  std::optional<stream_codec> codec_;
  std::size_t repeats_left_ = 512;
  bool encrypt_next_ = false;
};

class frames_stage final : public stage {
public:
  using verb = frames_rig::verb;

  void near(const host_order& order) override { notes.add(verb::host, order); }
  void far(const host_order& order) override { far_notes_.add(verb::host, order); }

  void relink() override {
    notes.add(verb::relink);
    far_notes_.add(verb::relink);
    frame_left_ = 0;
  }

  bool exchange() override {
    auto inward = std::string{};
    auto outward = std::string{};
    far_.output = &inward;
    near_.output = &outward;
    far_notes_.add(verb::drain, turn_bytes);
    feed_frame_by_frame(bytes_of_text(inward));
    notes.add(verb::drain, turn_bytes);
    far_notes_.add(verb::feed, bytes_of_text(outward));
    require_no_offence(near_.tested, far_.tested);
    return !inward.empty() || !outward.empty();
  }

private:
  static constexpr std::uint32_t turn_bytes = 60000;

  /// A step for each, so that a mutation can repeat, move or remove a frame.
  void feed_frame_by_frame(const_bytes bytes) {
    while (!bytes.empty()) {
      if (frame_left_ == 0) {
        frame_left_ = frame_bytes(load<frame_header>(bytes.data()).size);
      }
      const auto part = bytes.first(std::min(bytes.size(), frame_left_));
      if (++feeds_ % 3 == 0) {
        notes.add(verb::feed_in_parts, std::uint16_t{12}, part);
      } else {
        notes.add(verb::feed, part);
      }
      frame_left_ -= part.size();
      bytes = bytes.subspan(part.size());
    }
  }

  frames_rig near_;
  frames_rig far_;
  recorder far_notes_{far_};
  std::size_t frame_left_ = 0;
  unsigned feeds_ = 0;

public:
  recorder notes{near_};
};

/// What only a verbs link sends, and many rendezvous requests.
std::string frames_beyond_the_stories() {
  using verb = frames_rig::verb;
  const auto notice =
      frame_header{frame_type::rma_notification, flags_of(operation_kind::put), {}, 64};
  auto notes = recorder{};
  notes.add(verb::relink);
  notes.add(verb::feed, control_frame::of(frame_type::start, start_body{1, 0}).whole());
  notes.add(verb::feed, notice);
  notes.add(verb::feed_gap, std::uint16_t{64});
  notes.add(verb::feed_often, std::uint8_t{max_open_rendezvous},
            control_frame::of(frame_type::rendezvous_request, rendezvous_body{large_message_bytes})
                .whole());
  return notes.script();
}

corpus frames_seeds() {
  auto seeds = corpus{frames_beyond_the_stories()};
  auto tls = recorder{};
  tls.add(frames_rig::verb::encrypt);
  for (std::size_t index = 0; index < story_count(); ++index) {
    auto where = frames_stage{};
    tell_story(index, where);
    seeds.push_back(where.notes.script());
    if (index == 2) {
      seeds.push_back(tls.script() + where.notes.script());
    }
  }
  return seeds;
}

void run_frames(std::string_view input) {
  auto rig = frames_rig{};
  play_script(input, rig);
}

} // namespace

const target frames_target{"frames", run_frames, frames_seeds, true};

} // namespace weft::detail::fuzz
