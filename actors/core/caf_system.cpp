#include "actors/core/caf_system.hpp"

#include <boost/mp11/algorithm.hpp>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/config.hpp>
#include <caf/logger.hpp>
#include <caf/send.hpp>
#include <caf/typed_event_based_actor.hpp>

#if CAF_MAJOR_VERSION >= 1
#include <caf/init_global_meta_objects.hpp>
#include <caf/scheduler.hpp>
#else
#include <caf/execution_unit.hpp>
#endif

#include <weft/actors.hpp>

#include "actors/core/messages.hpp"
#include "base/thread.hpp"

namespace weft::detail {

struct stop_requested {};

/// A message as it lies in a CAF mailbox. `taken` may be empty.
template <class Message>
struct letter {
  Message message;
  std::function<void()> taken;
};

template <class... Interfaces>
using messages_of = boost::mp11::mp_push_front<
    boost::mp11::mp_transform<letter,
                              boost::mp11::mp_unique<boost::mp11::mp_append<Interfaces...>>>,
    stop_requested>;

using local_messages =
    messages_of<supervisor_interface, acceptor_interface, nic_interface, endpoint_interface,
                completion_queue_interface, notifier_queue_interface,
                queue_interface<delivered_message>, queue_interface<request>,
                queue_interface<endpoint_event>, queue_interface<incoming>, monitor_interface>;

template <class T>
concept local_message = boost::mp11::mp_contains<local_messages, T>::value;

} // namespace weft::detail

// They never leave the process, so they need no serialisation.
template <weft::detail::local_message T>
struct caf::allowed_unsafe_message_type<T> : std::true_type {};

#if CAF_MAJOR_VERSION >= 1

namespace weft::detail {

/// The upper half of weft's range of type ids. No host sees these, so their order may change.
struct local_ids {
  static constexpr caf::type_id_t begin = first_caf_type_id + caf_type_id_count / 2;
  static constexpr caf::type_id_t end = begin + boost::mp11::mp_size<local_messages>::value;
};

template <caf::type_id_t Id>
concept local_id = Id >= local_ids::begin && Id < local_ids::end;

static_assert(first_caf_type_id >= caf::first_custom_type_id &&
                  first_caf_type_id + caf_type_id_count <= caf::invalid_type_id,
              "WEFT_FIRST_CAF_TYPE_ID must be from 200 to 65407");
static_assert(caf::id_block::weft_messages::end <= local_ids::begin &&
              local_ids::end <= first_caf_type_id + caf_type_id_count);

} // namespace weft::detail

template <weft::detail::local_message T>
struct caf::type_id<T> {
  static constexpr type_id_t value =
      weft::detail::local_ids::begin + boost::mp11::mp_find<weft::detail::local_messages, T>::value;
};

template <weft::detail::local_message T>
struct caf::type_name<T> {
  static constexpr std::string_view value = "weft::detail::local_message";
};

template <caf::type_id_t Id>
  requires weft::detail::local_id<Id>
struct caf::type_by_id<Id> {
  using type =
      boost::mp11::mp_at_c<weft::detail::local_messages, Id - weft::detail::local_ids::begin>;
};

template <caf::type_id_t Id>
  requires weft::detail::local_id<Id>
struct caf::type_name_by_id<Id> : type_name<type_by_id_t<Id>> {};

#endif

namespace weft::detail {
namespace {

constexpr std::size_t messages_per_resume = 64;

#if CAF_MAJOR_VERSION >= 1

using caf_unit = caf::scheduler;
using enqueue_result = bool;

class unit_base : public caf_unit {
public:
  explicit unit_base(caf::actor_system& /*unused*/) {}

  virtual void exec_later(caf::resumable* job) = 0;

  void schedule(caf::resumable* job) final { exec_later(job); }
  void delay(caf::resumable* job) final { exec_later(job); }
  void start() final {}
  void stop() final {}
};

void use_no_scheduler_threads(caf::actor_system_config& config) {
  config.set("caf.scheduler.policy", "testing");
}

/// A system still has a thread that manages its detached actors, and one of those for printing.
constexpr std::size_t threads_of_own_system = 2;

/// CAF's table of types must not grow while any actor system runs, and the host may have one by
/// the time it starts a runtime. So this happens when the library is loaded, or sooner if one of
/// the host's own globals starts a runtime.
bool register_types() {
  static const auto done = [] {
    caf::core::init_global_meta_objects();
    caf::init_global_meta_objects<caf::id_block::weft_messages>();
    caf::init_global_meta_objects<local_ids>();
    return true;
  }();
  return done;
}

[[maybe_unused]] const bool registered_at_load = register_types();

#else

using caf_unit = caf::execution_unit;
using enqueue_result = void;

class unit_base : public caf_unit {
public:
  explicit unit_base(caf::actor_system& system) : caf_unit{&system} {}
};

void use_no_scheduler_threads(caf::actor_system_config& config) {
  config.set("scheduler.policy", caf::atom("testing"));
}

constexpr std::size_t threads_of_own_system = 0;

bool register_types() {
  return true;
}

#endif

/// Making a system or spawning an actor leaves a thread-local reference to the system's logger. The
/// system's destructor would then wait for this thread to end, or in a static destructor drop that
/// reference a second time.
void forget_thread_logger() {
  CAF_SET_LOGGER_SYS(nullptr);
}

/// Makes a shard the execution unit of an actor, as CAF's multiplexer is that of its brokers.
class shard_unit final : public unit_base {
public:
  shard_unit(caf::actor_system& system, event_loop& loop) : unit_base{system}, loop_{&loop} {}

  /// `job` comes with a reference, which keeps this unit, a member of the actor, alive too.
  void exec_later(caf::resumable* job) override {
    loop_->post([this, job] {
      if (job->resume(this, messages_per_resume) == caf::resumable::resume_later) {
        exec_later(job);
      } else {
        caf::intrusive_ptr_release(job);
      }
    });
  }

private:
  event_loop* loop_;
};

template <class Interface>
class caf_cell;

template <class... Messages>
class caf_cell<signatures<Messages...>> final : public typed_cell<signatures<Messages...>> {
public:
  using interface_type = signatures<Messages...>;
  using handle = caf::typed_actor<portable::signature<stop_requested>,
                                  portable::signature<letter<Messages>>...>;

  class pinned_actor final : public handle::base {
  public:
    pinned_actor(caf::actor_config& config, std::shared_ptr<caf_cell> cell)
        : handle::base{config}, cell_{std::move(cell)}, unit_{this->home_system(), cell_->loop()} {}

    enqueue_result enqueue(caf::mailbox_element_ptr element, caf_unit* /*sender's*/) override {
      return handle::base::enqueue(std::move(element), &unit_);
    }

    void launch(caf_unit* /*spawner's*/, bool lazy, bool hide) override {
      handle::base::launch(&unit_, lazy, hide);
    }

    [[nodiscard]] const char* name() const override { return "weft"; }

    // CAF's versions tell monitors on different sides of this call, so the exit is announced here.
    void on_exit() override { cell_->finish(); }

  protected:
    typename handle::behavior_type make_behavior() override {
      cell_->begin();
      return {[this](stop_requested /*unused*/) { cell_->handle_stop(); },
              [this](letter<Messages>& next) { cell_->dispatch(next); }...};
    }

  private:
    std::shared_ptr<caf_cell> cell_;
    shard_unit unit_;
  };

  caf_cell(std::shared_ptr<event_loop> loop, behaviour_factory<interface_type> make,
           exit_handler exited)
      : typed_cell<interface_type>{std::move(loop)},
        make_{std::move(make)},
        exited_{std::move(exited)} {}

  void spawn(caf::actor_system& system, bool borrowed) {
    on_shard([&system, borrowed](caf_cell& cell) {
      const bool is_the_hosts = borrowed && caf::logger::current_logger() != nullptr;
      cell.actor_ =
          persistently([&] { return system.spawn<pinned_actor, caf::hidden>(cell.self()); });
      if (!is_the_hosts) {
        forget_thread_logger();
      }
      if (cell.quitting_) {
        cell.send_exit();
      }
    });
  }

  void deliver(typename interface_type::message message, std::function<void()> taken) override {
    on_shard([message = std::move(message), taken = std::move(taken)](caf_cell& cell) {
      const auto send = [&]<class Message>(const Message& typed) {
        portable::send(cell.actor_, letter<Message>{typed, taken});
      };
      persistently([&] { std::visit(send, message); });
    });
  }

  void stop() override {
    on_shard([](caf_cell& cell) { portable::send(cell.actor_, stop_requested{}); });
  }

private:
  [[nodiscard]] std::shared_ptr<caf_cell> self() {
    return std::static_pointer_cast<caf_cell>(this->shared_from_this());
  }

  /// Only the shard touches the CAF handle, and drops it at the exit. So a reference to the cell is
  /// safe in any thread, even after the actor system has gone.
  template <class Work>
  void on_shard(Work work) {
    if (this->loop().is_current() && actor_) {
      work(*this);
    } else {
      this->loop().post([cell = self(), work = std::move(work)]() mutable { work(*cell); });
    }
  }

  void send_exit() override {
    persistently([&] { caf::anon_send_exit(actor_, caf::exit_reason::kill); });
  }

  void begin() {
    this->activate([&] { behaviour_ = std::exchange(make_, nullptr)(self()); });
  }

  template <class Message>
  void dispatch(letter<Message>& next) {
    this->activate([&] {
      if (next.taken) {
        next.taken();
      }
      static_cast<handler_of<Message>&>(*behaviour_).handle(next.message);
    });
  }

  void handle_stop() {
    this->activate([&] {
      if (behaviour_->handle_stop()) {
        this->quit();
      }
    });
  }

  void finish() {
    if (!std::exchange(this->quitting_, true)) {
      this->reason_ = {errc::actor_failed, "an actor was ended through its actor system"};
    }
    actor_ = nullptr;
    make_ = nullptr;
    behaviour_.reset();
    this->on_exception_ = nullptr;
    std::exchange(exited_, nullptr)(this->reason_);
  }

  behaviour_factory<interface_type> make_;
  exit_handler exited_;
  std::unique_ptr<behaviour<interface_type>> behaviour_;
  handle actor_;
};

/// Nothing of weft's runs on the scheduler, so it gets the one that has no threads. CAF's others
/// abort or hang if a thread of theirs cannot be started.
struct quiet_config : caf::actor_system_config {
  quiet_config() { use_no_scheduler_threads(*this); }
};

} // namespace

struct caf_system::own_system {
  quiet_config config;
  caf::actor_system system{config};
};

caf_system::caf_system(caf::actor_system* borrowed) : system_{borrowed} {
  register_types();
  if (borrowed == nullptr) {
    const auto quiet = signals_blocked{};
    own_ = std::make_unique<own_system>();
    system_ = &own_->system;
    forget_thread_logger();
  }
}

result<> caf_system::check_room_for_own_system() {
  return check_room_for_threads(threads_of_own_system);
}

#ifdef __SANITIZE_THREAD__
extern "C" void AnnotateIgnoreWritesBegin(const char* file, int line);
extern "C" void AnnotateIgnoreWritesEnd(const char* file, int line);

// Unless CAF too is instrumented, the sanitizer misses the order in which its own threads end.
caf_system::~caf_system() {
  AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  own_.reset();
  AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
}
#else
caf_system::~caf_system() = default;
#endif

template <class Interface>
actor_ref<Interface> caf_system::spawn(const std::shared_ptr<event_loop>& loop,
                                       behaviour_factory<Interface> make, exit_handler exited) {
  auto cell = std::make_shared<caf_cell<Interface>>(loop, std::move(make), std::move(exited));
  cell->spawn(*system_, own_ == nullptr);
  return cell;
}

#define WEFT_SPAWNABLE(Interface)                                                     \
  template actor_ref<Interface> caf_system::spawn(const std::shared_ptr<event_loop>&, \
                                                  behaviour_factory<Interface>, exit_handler)

WEFT_SPAWNABLE(supervisor_interface);
WEFT_SPAWNABLE(acceptor_interface);
WEFT_SPAWNABLE(nic_interface);
WEFT_SPAWNABLE(completion_queue_interface);
WEFT_SPAWNABLE(notifier_queue_interface);
WEFT_SPAWNABLE(queue_interface<delivered_message>);
WEFT_SPAWNABLE(queue_interface<request>);
WEFT_SPAWNABLE(queue_interface<endpoint_event>);
WEFT_SPAWNABLE(queue_interface<incoming>);
WEFT_SPAWNABLE(monitor_interface);
WEFT_SPAWNABLE(endpoint_interface);

} // namespace weft::detail
