// A shm link whose peer writes anything anywhere in its segment, even while a handler runs.

#include <sanitizer/asan_interface.h>
#include <sys/socket.h>

#include "fuzz/fakes.hpp"
#include "fuzz/stories.hpp"
#include "memreg/region_table.hpp"
#include "transport/shm/reference.hpp"
#include "transport/shm/rendezvous.hpp"
#include "transport/shm/shm_link.hpp"

namespace weft::detail::fuzz {
namespace {

constexpr std::size_t segment_bytes = segment::bytes(subject::window_bytes);
constexpr std::size_t shared_region_bytes = std::size_t{128} << 10U;

/// Has AddressSanitizer report any use of the slack behind either ring.
segment fenced(const mapping& memory) {
  static constexpr auto side_end =
      segment::side_offset + frame_log::memory_bytes(segment::side_capacity);
  static constexpr auto log_end =
      segment::log_offset + frame_log::memory_bytes(subject::window_bytes);
  const auto mark = [start = memory.get()](auto* change) {
    change(start + side_end, segment::log_offset - side_end);
    change(start + log_end, segment_bytes - segment::bounce_buffer_bytes - log_end);
  };
  mark(__asan_poison_memory_region);
  const auto unfence = [memory, mark](std::byte* /*start*/) {
    mark(__asan_unpoison_memory_region);
  };
  return {mapping{memory.get(), unfence}, subject::window_bytes};
}

/// A region in a memfd. The host sends from it, and the peer shares it too.
struct shared_region {
  shared_region() {
    auto made = create_sealed(trailer_layout::file_bytes(shared_region_bytes)).value();
    std::memset(made.memory.get(), static_cast<int>(filler), shared_region_bytes);
    memory = std::make_shared<region_memory>(
        region_memory{{made.memory.get(), shared_region_bytes},
                      made.memory,
                      std::move(made.file),
                      std::make_shared<region_trailer>(made.memory, shared_region_bytes)});
    require(table->add(memory, {}, nullptr).has_value(), "a memfd can be a region");
  }

  std::shared_ptr<region_memory> memory;
  std::shared_ptr<region_table> table = std::make_shared<region_table>(
      region_table::setting{1,
                            0,
                            std::make_shared<key_space>(domain_options{}),
                            {},
                            std::make_shared<memory_counters>()});
};

const shared_region& the_shared_region() {
  static const auto region = shared_region{};
  return region;
}

/// One end of a link, without the memory.
class ring_end {
public:
  ring_end() = default;
  ring_end(const ring_end&) = delete;
  ring_end& operator=(const ring_end&) = delete;
  ~ring_end() { host.detach(); }

  void start(const segment& ours, const segment& theirs) {
    host.detach();
    running.reset();
    auto ends = std::array<int, 2>{};
    require(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0,
            "descriptors are not leaked");
    peer_socket = descriptor{ends[1]};
    ours.token() = 1;
    host.attach(ours.log(), [this] { running->halt(); });
    running = make_shm_link(ours, theirs, descriptor{ends[0]}, the_shared_region().table,
                            {host.talk(), events_, clock_, {}});
  }

private:
  manual_reactor events_;
  manual_clock clock_;

public:
  subject host;
  descriptor peer_socket;
  std::unique_ptr<link> running;
};

class ring_rig final : public player {
public:
  enum class verb : std::uint8_t {
    append,   ///< A flag for the log and not the side ring; the bytes. A zero header follows them.
    scribble, ///< A flag as above; u32 distance back from the end of the last append; the bytes.
    counter,  ///< Which one; u64 value.
    ambush,   ///< A step of those above, taken when a handler next runs.
    turn,     ///< Polls and flushes.
    host,     ///< host_order.
    relink,
    send_batch,
    sleep,
    trim,
    ring_bell,
    share_region, ///< The peer passes a memfd.
    use_region,   ///< A flag: the host sends from a region that the peer may map.
    hang_up,
    last = hang_up,
  };

  enum class counter_name : std::uint8_t {
    side_consumed,
    sleep_count,
    token,
    read_before_sleep,
    last = read_before_sleep,
  };

  ring_rig() {
    end_.host.on_bytes = [this] {
      if (!ambushes_.empty()) {
        const auto bytes = ambushes_.pop();
        auto next = step{bytes_of_text(bytes)};
        write(static_cast<verb>(next.take<std::uint8_t>() % 3), next);
      }
    };
  }

  void play(step next) override {
    const auto what = next.take_choice<verb>();
    if (what == verb::host) {
      end_.host.carry_out(next.take<host_order>());
    } else if (what == verb::relink) {
      relink();
    } else if (what == verb::use_region) {
      end_.host.region = next.take_flag() ? the_shared_region().memory->bytes : mutable_bytes{};
    } else if (end_.host.linked()) {
      use_link(what, next);
    }
    end_.host.check();
    require(!ours_.memory || end_.host.linked() == (ours_.token() != 0),
            "a link clears its token when it halts, and only then");
  }

  [[nodiscard]] const segment& ours() const noexcept { return ours_; }
  [[nodiscard]] const subject& tested() const noexcept { return end_.host; }

private:
  void relink() {
    if (end_.host.epoch() == 4) {
      return; // Mapping takes longer than all the rest.
    }
    // As between two processes, the link's view of the peer's segment is not writable.
    const auto made = create_sealed(segment_bytes).value();
    theirs_ = {made.memory, subject::window_bytes};
    theirs_.token() = 1;
    ours_ = fenced(map_private(segment_bytes));
    appended_ = {};
    end_.start(ours_, fenced(map_sealed(made.file, segment_bytes).value()));
  }

  void use_link(verb what, step& next) {
    auto& running = *end_.running;
    switch (what) {
      case verb::ambush: ambushes_.push(std::string{text_of_bytes(next.rest())}); break;
      case verb::turn:
        running.poll();
        if (end_.host.linked()) {
          running.flush();
        }
        break;
      case verb::send_batch: running.send_batch(); break;
      case verb::sleep: running.arm(); break;
      case verb::trim: running.trim(); break;
      case verb::share_region:
        std::ignore = pass_file(end_.peer_socket, the_shared_region().memory->file);
        break;
      case verb::hang_up: end_.peer_socket = {}; [[fallthrough]];
      case verb::ring_bell:
        if (end_.peer_socket) {
          ::send(end_.peer_socket.get(), "", 1, MSG_NOSIGNAL);
        }
        std::ignore = running.begin_polling();
        running.on_ready();
        break;
      default: write(what, next); break;
    }
  }

  void write(verb what, step& next) {
    if (what == verb::counter) {
      const auto words = std::array{theirs_.side_consumed(), theirs_.sleep_count(), theirs_.token(),
                                    theirs_.read_before_sleep()};
      const auto name = next.take_choice<counter_name>();
      words.at(static_cast<std::size_t>(name)) = next.take<std::uint64_t>();
      return;
    }
    const bool in_log = next.take_flag();
    auto& position = appended_.at(in_log ? 1 : 0);
    if (what == verb::scribble) {
      const auto back = next.take<std::uint32_t>();
      put(in_log, position - back, next.rest());
    } else {
      put(in_log, position, next.rest());
      position += (next.rest().size() + 7) / 8 * 8;
      put(in_log, position, bytes_of(frame_header{}));
    }
  }

  void put(bool in_log, log_position position, const_bytes bytes) const {
    const auto capacity = in_log ? subject::window_bytes : segment::side_capacity;
    const auto offset = position % capacity;
    copy_bytes((in_log ? theirs_.log() : theirs_.side()).get() + offset,
               bytes.first(std::min(bytes.size(), frame_log::memory_bytes(capacity) - offset)));
  }

  segment ours_;
  segment theirs_;
  std::array<log_position, 2> appended_{}; ///< To the side ring, and to the log.
  fifo<std::string> ambushes_;
  ring_end end_;
};

/// The honest peer has a link and a segment of its own. What it writes there is copied to the rig.
class ring_stage final : public stage {
public:
  using verb = ring_rig::verb;

  /// With `by_reference`, the peer's references are to a shared region, and not to its bounce
  /// buffer.
  explicit ring_stage(bool by_reference) noexcept : by_reference_{by_reference} {}

  void near(const host_order& order) override { notes.add(verb::host, order); }
  void far(const host_order& order) override { far_.host.carry_out(order); }

  void relink() override {
    notes.add(verb::relink);
    written_ = {map_private(segment_bytes), subject::window_bytes};
    far_.start(written_, near_.ours());
    side_copied_ = 0;
    log_copied_ = far_.host.talk().out().log().head();
    // The rig appends from the start of its log, and the replay begins further on.
    if (log_copied_ != 0) {
      notes.add(verb::append, true, bytes_of_text(std::string(log_copied_, char(filler))));
    }
    if (by_reference_) {
      notes.add(verb::share_region);
      const auto share = share_body{0, trailer_layout::file_bytes(shared_region_bytes)};
      notes.add(verb::append, false, control_frame::of(share_frame, share).whole());
    }
  }

  bool exchange() override {
    const auto before = activity();
    far_.running->poll();
    far_.running->flush();
    notes.add(verb::counter, ring_rig::counter_name::side_consumed,
              written_.side_consumed().load());
    copy_frames(false, side_copied_);
    copy_frames(true, log_copied_);
    notes.add(verb::turn);
    require_no_offence(near_.tested(), far_.host);
    // A side may read in one turn and have something to say only in the next.
    quiet_turns_ = activity() == before ? quiet_turns_ + 1 : 0;
    return quiet_turns_ < 2;
  }

private:
  [[nodiscard]] std::uint64_t activity() {
    return side_copied_ + log_copied_ + far_.host.talk().heard_count() +
           near_.ours().side_consumed();
  }

  void copy_frames(bool in_log, log_position& position) {
    const auto ring = in_log ? written_.log() : written_.side();
    const auto capacity = in_log ? subject::window_bytes : segment::side_capacity;
    while (true) {
      const auto* frame = ring.get() + position % capacity;
      const auto header = frame_log::read_header(frame);
      if (header.type == frame_type::none) {
        return;
      }
      position += frame_bytes(header.size);
      if (header.type == reference_frame && by_reference_) {
        const auto bounced = load<reference_body>(frame + header_bytes);
        const auto body = reference_body{bounced.place, 64, bounced.size, 0};
        notes.add(verb::append, false, control_frame::of(reference_frame, body).whole());
      } else {
        notes.add(verb::append, in_log, const_bytes{frame, frame_bytes(header.size)});
      }
    }
  }

  bool by_reference_;
  unsigned quiet_turns_ = 0;
  ring_rig near_;
  ring_end far_;
  segment written_;
  log_position side_copied_ = 0;
  log_position log_copied_ = 0;

public:
  recorder notes{near_};
};

/// What no honest peer in a stage does: it borrows, sleeps, and rewrites a frame that is in use.
std::string ring_beyond_the_stories() {
  using verb = ring_rig::verb;
  using enum ring_rig::counter_name;
  const auto message = control_frame::of(frame_type::message, std::uint64_t{1});
  auto notes = recorder{};
  notes.add(verb::relink);
  notes.add(verb::append, false, control_frame::of(frame_type::start, start_body{1, 0}).whole());
  notes.add(verb::counter, sleep_count, std::uint64_t{1});
  for (const auto number : {0U, 1U}) {
    notes.add(verb::use_region, number == 0);
    notes.add(verb::host, host_order{.size = large_message_bytes});
    notes.add(verb::append, false,
              control_frame::of(frame_type::clear_to_send, bulk_place{number, 0}).whole());
    notes.add(verb::turn);
  }
  notes.add(verb::counter, side_consumed, std::uint64_t{4096});
  notes.add(verb::append, true, message.whole());
  notes.add(verb::append, true, message.whole());
  notes.add(verb::ambush, verb::scribble, true, std::uint32_t{32},
            frame_header{frame_type::message, 0, {}, 60000});
  notes.add(verb::sleep);
  notes.add(verb::ring_bell);
  notes.add(verb::trim);
  notes.add(verb::hang_up);
  return notes.script();
}

/// Loans of a region that is shared by name. One is held and then cancelled, and one is not intact.
std::string loans_in_place() {
  using verb = ring_rig::verb;
  const auto& trailer = the_shared_region().memory->trailer;
  static const auto token = trailer->begin_loan();
  const auto whole = remote_range{.generation = 1, .length = shared_region_bytes};
  const auto share = named_share_body{named_slots.first, whole};
  auto notes = recorder{};
  notes.add(verb::relink);
  notes.add(verb::append, false, control_frame::of(frame_type::start, start_body{1, 0}).whole());
  notes.add(verb::share_region);
  notes.add(verb::append, false, frame_header{named_share_frame, 0, {}, sizeof share}, share);
  for (const auto number : {0U, 1U, 2U}) {
    const auto id = static_cast<message_id>(number == 1 ? reaction::put_off : reaction::accept);
    const auto loan = loan_body{
        number, 8, large_message_bytes, token->value + number / 2, token->word, named_slots.first};
    notes.add(verb::append, true,
              control_frame::of(frame_type::rendezvous_request,
                                rendezvous_body{large_message_bytes}, frame_flag::lent, id)
                  .whole());
    notes.add(verb::turn);
    notes.add(verb::append, false, frame_header{loan_frame, 0, {}, sizeof loan}, loan);
    notes.add(verb::turn);
  }
  for (const auto number : {message_number{1}, message_number{2}}) {
    notes.add(verb::append, true, control_frame::of(frame_type::cancel, number).whole());
  }
  notes.add(verb::append, false,
            control_frame::of(share_frame, share_body{named_slots.first, 0}).whole());
  notes.add(verb::turn);
  return notes.script();
}

corpus ring_seeds() {
  auto seeds = corpus{ring_beyond_the_stories(), loans_in_place()};
  const auto record = [&](std::size_t story, bool by_reference) {
    auto where = ring_stage{by_reference};
    tell_story(story, where);
    seeds.push_back(where.notes.script());
  };
  for (std::size_t index = 0; index < story_count(); ++index) {
    record(index, false);
  }
  record(2, true);
  record(3, true);
  return seeds;
}

void run_ring(std::string_view input) {
  auto rig = ring_rig{};
  play_script(input, rig);
}

} // namespace

const target ring_target{"ring", run_ring, ring_seeds, true};

} // namespace weft::detail::fuzz
