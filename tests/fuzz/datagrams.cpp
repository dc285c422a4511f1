// Datagrams with any header, through the set-up and the link, into a session, as time goes by.

#include <optional>
#include <set>

#include "fuzz/fakes.hpp"
#include "fuzz/stories.hpp"
#include "fuzz/tls_peer.hpp"
#include "transport/datagram_link.hpp"
#include "transport/protocol/wire.hpp"

namespace weft::detail::fuzz {
namespace {

constexpr std::size_t max_datagram_bytes = 4096;

/// Both ends of a stage use it, so a probe's bytes are the same in each direction.
constexpr auto probe_token = secret{0x0123456789abcdef, 0x1122334455667788};

/// Holds the datagrams that have come, and checks those that go against them.
class checked_channel final : public datagram_channel {
public:
  checked_channel(bool encrypted, corpus* output) noexcept
      : encrypted_{encrypted}, output_{output} {}

  void add(const_bytes datagram) {
    waiting_.push(std::string{text_of_bytes(datagram)}); // Too long to lie inside the string.
  }

  [[nodiscard]] bool probed() const noexcept { return probed_; }

  [[nodiscard]] std::string describe() const override { return {}; }
  result<> join(std::string_view /*description*/) override { return {}; }
  [[nodiscard]] std::size_t max_bytes() const noexcept override { return max_datagram_bytes; }
  void report_to(io_watcher* /*listener*/) noexcept override {}
  bool can_send() override { return room != 0; }
  result<> post() override { return broken ? fail(errc::link_lost) : result<>{}; }

  std::optional<const_bytes> receive() override {
    if (waiting_.empty()) {
      return std::nullopt;
    }
    std::string{waiting_.pop()}.swap(current_);
    const auto bytes = bytes_of_text(current_);
    const auto header = load<datagram_header>(bytes.data());
    if (header.what == datagram_header::type::segment) {
      come_.insert(header.sequence);
    } else if (header.what == datagram_header::type::probe && bytes.size() == max_bytes()) {
      probed_ = probed_ || load<secret>(bytes.data() + sizeof header) == probe_token;
    }
    return bytes;
  }

  void send(datagram_header header, const_bytes payload) override {
    require(room-- != 0, "a datagram is sent only when there is room");
    require(header.size == payload.size() && sizeof header + payload.size() <= max_bytes() &&
                (encrypted_ || payload.size() % 8 == 0),
            "a datagram has a size that its receiver accepts");
    touch(payload);
    if (header.what != datagram_header::type::probe) {
      check_acknowledgement(header);
    }
    if (header.what == datagram_header::type::segment) {
      require(header.sequence <= sent_.size(), "segments first go in order");
      if (header.sequence == sent_.size()) {
        sent_.emplace_back(text_of_bytes(payload));
      }
      require(sent_[header.sequence] == text_of_bytes(payload), "a segment goes again unchanged");
    }
    if (output_ != nullptr) {
      output_->emplace_back(text_of_bytes(bytes_of(header))) += text_of_bytes(payload);
    }
  }

  std::size_t room = ~std::size_t{0};
  bool broken = false;

private:
  void check_acknowledgement(const datagram_header& header) {
    require(header.expected >= acknowledged_, "an acknowledgement never goes back");
    for (; acknowledged_ != header.expected; ++acknowledged_) {
      require(come_.contains(acknowledged_), "only a segment that has come is acknowledged");
    }
    for (auto bits = header.held; bits != 0; bits &= bits - 1) {
      require(come_.contains(header.expected + 1 + static_cast<unsigned>(std::countr_zero(bits))),
              "only a segment that has come is said to be held");
    }
  }

  bool encrypted_;
  corpus* output_;
  fifo<std::string> waiting_;
  std::string current_;
  std::set<std::uint32_t> come_;
  std::vector<std::string> sent_;
  std::uint32_t acknowledged_ = 0;
  bool probed_ = false;
};

class datagrams_rig final : public player {
public:
  enum class verb : std::uint8_t {
    datagram, ///< Its header and payload. It waits for the next turn.
    turn,     ///< u16 time that has passed, in units of 16 microseconds.
    host,     ///< host_order.
    open,     ///< A flag for the acceptor; the peer's description. It begins a set-up.
    commit,
    room, ///< u8 datagrams that may be sent, or 255 for any number.
    trim,
    encrypt,  ///< The next link is encrypted.
    lifeline, ///< Bytes on the handshake's connection, or with none its end.
    break_nic,
    last = break_nic,
  };

  ~datagrams_rig() { tested.detach(); }

  void play(step next) override {
    const auto what = next.take_choice<verb>();
    if (what == verb::host) {
      tested.carry_out(next.take<host_order>());
    } else if (what == verb::open) {
      const auto side = next.take_flag() ? role::acceptor : role::dialler;
      open(side, text_of_bytes(next.rest()));
    } else if (what == verb::encrypt) {
      encrypt_next_ = !peer_; // Once, since a handshake takes longer than all the rest.
    } else if (setup_ || tested.linked()) {
      use_channel(what, next);
    }
    tested.check();
  }

  [[nodiscard]] bool drained() const noexcept { return !tested.linked() || link_->drained(); }

  subject tested;
  corpus* output = nullptr; ///< If set before `open`, it gets what is sent.

private:
  void open(role side, std::string_view description) {
    tested.detach();
    link_.reset();
    connection_ = {};
    tls_ = std::exchange(encrypt_next_, false) ? peer_.emplace(right_key(), role::dialler).connect()
                                               : nullptr;
    auto box = std::make_unique<checked_channel>(tls_ != nullptr, output);
    box_ = box.get();
    setup_ = make_datagram_setup(
        std::move(box), {.side = side, .token = probe_token, .encrypted = tls_ != nullptr});
    if (setup_->join(description)) {
      setup_->attend(clock_);
    } else {
      setup_.reset();
    }
  }

  void use_channel(verb what, step& next) {
    switch (what) {
      case verb::datagram: add_datagram(next); break;
      case verb::turn:
        clock_.advance(std::chrono::microseconds{16} * next.take<std::uint16_t>());
        turn();
        break;
      case verb::commit: commit(); break;
      case verb::room: {
        const auto count = next.take<std::uint8_t>();
        box_->room = count == 255 ? ~std::size_t{0} : count;
        break;
      }
      case verb::trim:
        if (link_) {
          link_->trim();
        }
        break;
      case verb::lifeline:
        connection_.incoming += text_of_bytes(next.rest());
        connection_.closed = next.rest().empty();
        events_.dispatch();
        break;
      default: box_->broken = true; break;
    }
  }

  void add_datagram(step& next) {
    auto header = next.take<datagram_header>();
    auto payload = std::string{text_of_bytes(next.rest())};
    if (tls_ && header.what == datagram_header::type::segment) {
      payload = peer_->say(next.rest());
      header.size += static_cast<std::uint32_t>(payload.size() - next.rest().size());
    }
    payload.insert(0, text_of_bytes(bytes_of(header)));
    box_->add(bytes_of_text(payload).first(std::min(payload.size(), max_datagram_bytes)));
  }

  void turn() {
    if (setup_) {
      const auto ready = setup_->advance();
      require(!ready.value_or(false) || box_->probed(), "only a probe with the token counts");
      return;
    }
    link_->on_ready();
    if (tested.linked()) {
      link_->flush();
    }
  }

  void commit() {
    if (!setup_) {
      return;
    }
    const auto committed = setup_->commit({});
    require(committed.has_value() == box_->probed(), "a link is made if and only if it is probed");
    if (committed) {
      tested.attach(nullptr, [this] { link_->halt(); });
      link_ = setup_->start(std::make_unique<memory_stream>(connection_),
                            {tested.talk(), events_, clock_, {}, tls_});
    }
    setup_.reset();
  }

  manual_reactor events_;
  manual_clock clock_;
  connection_state connection_;
  std::optional<tls_peer> peer_;
  std::shared_ptr<tls_session> tls_;
  std::unique_ptr<link_setup> setup_;
  std::unique_ptr<link> link_;
  checked_channel* box_ = nullptr; ///< The set-up's, and then the link's.
  bool encrypt_next_ = false;
};

class datagrams_stage final : public stage {
public:
  using verb = datagrams_rig::verb;

  /// One datagram in every `loss_period` is lost, or none if that is zero.
  datagrams_stage(bool accepts, unsigned loss_period) noexcept
      : accepts_{accepts}, loss_period_{loss_period} {
    near_.output = &outward_;
    far_.output = &inward_;
  }

  void near(const host_order& order) override { notes.add(verb::host, order); }
  void far(const host_order& order) override { far_notes_.add(verb::host, order); }

  void relink() override {
    const auto description = make_datagram_setup(std::make_unique<checked_channel>(false, nullptr),
                                                 {.token = probe_token})
                                 ->describe();
    inward_.clear();
    outward_.clear();
    notes.add(verb::open, accepts_, bytes_of_text(description));
    far_notes_.add(verb::open, !accepts_, bytes_of_text(description));
    exchange();
    exchange();
    // The peer's first segment overtakes the commit.
    far_notes_.add(verb::commit);
    exchange();
    notes.add(verb::commit);
    require(near_.tested.linked() && far_.tested.linked(), "honest ends make a link");
  }

  bool exchange() override {
    // Time leaps when nothing is under way, so that what was lost goes again.
    const auto pause = static_cast<std::uint16_t>(quiet_ ? 20000 : 5);
    far_notes_.add(verb::turn, pause);
    quiet_ = !carry(inward_, notes);
    notes.add(verb::turn, pause);
    quiet_ = !carry(outward_, far_notes_) && quiet_;
    require_no_offence(near_.tested, far_.tested);
    return !quiet_ || !near_.drained() || !far_.drained();
  }

private:
  bool carry(corpus& sent, recorder& receiver) {
    const auto datagrams = std::exchange(sent, {});
    for (auto datagram : datagrams) {
      const auto header = load<datagram_header>(bytes_of_text(datagram).data());
      if (header.what == datagram_header::type::probe) { // Its zeros would swell the seed.
        const auto used = sizeof header + sizeof probe_token;
        datagram.replace(used, std::string::npos, datagram.size() - used,
                         static_cast<char>(filler));
      } else if (loss_period_ != 0 && ++carried_ % loss_period_ == 0) {
        continue;
      }
      receiver.add(verb::datagram, bytes_of_text(datagram));
    }
    return !datagrams.empty();
  }

  bool accepts_;
  unsigned loss_period_;
  unsigned carried_ = 0;
  bool quiet_ = false;
  corpus inward_;
  corpus outward_;
  datagrams_rig near_;
  datagrams_rig far_;
  recorder far_notes_{far_};

public:
  recorder notes{near_};
};

corpus datagrams_seeds() {
  auto seeds = corpus{};
  auto tls = recorder{};
  tls.add(datagrams_rig::verb::encrypt);
  // The later stories are about sessions, and take many datagrams.
  for (std::size_t index = 0; index < 4; ++index) {
    for (const auto loss_period : {0U, 7U}) {
      auto where = datagrams_stage{index % 2 == 0, loss_period};
      tell_story(index, where);
      seeds.push_back(where.notes.script());
    }
  }
  seeds.push_back(tls.script() + seeds.front());
  return seeds;
}

void run_datagrams(std::string_view input) {
  auto rig = datagrams_rig{};
  play_script(input, rig);
}

} // namespace

const target datagrams_target{"datagrams", run_datagrams, datagrams_seeds, true};

} // namespace weft::detail::fuzz
