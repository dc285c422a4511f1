#include "hosted_actor.hpp"

#include <deque>
#include <mutex>
#include <optional>

#include <caf/actor_config.hpp>
#include <caf/actor_registry.hpp>
#include <caf/make_actor.hpp>
#include <caf/system_messages.hpp>

namespace weft::detail {
namespace {

/// An actor that is stuck in a handler never sees its kill. The tree goes on without it after this.
constexpr auto kill_patience = std::chrono::seconds{1};

/// Passes messages to the present life, or keeps them for the next.
class standing_handle final : public remote::stand_in {
public:
  using stand_in::stand_in;

  void begin_life(const caf::strong_actor_ptr& life) {
    const auto lock = std::scoped_lock{mutex_};
    life_ = life;
    for (auto& letter : std::exchange(waiting_, {})) {
      life->enqueue(std::move(letter), nullptr);
    }
  }

  void end_life(caf::actor_id life, const caf::error& reason) {
    const auto lock = std::scoped_lock{mutex_};
    if (life_ && life_->id() == life) {
      life_ = nullptr;
      last_reason_ = reason;
    }
  }

  void retire() {
    auto lock = std::unique_lock{mutex_};
    is_retired_ = true;
    const auto unanswered = std::exchange(waiting_, {});
    auto reason = last_reason_;
    lock.unlock();
    for (const auto& letter : unanswered) {
      remote::bounce(letter->sender, letter->mid);
    }
    kill_proxy(nullptr, std::move(reason));
  }

private:
  bool pass_on(caf::mailbox_element_ptr letter) override {
    auto lock = std::unique_lock{mutex_};
    const auto life = life_;
    if (!life && !is_retired_) {
      waiting_.push_back(std::move(letter));
      return true;
    }
    lock.unlock();
    if (!life) {
      remote::bounce(letter->sender, letter->mid);
      return false;
    }
    life->enqueue(std::move(letter), nullptr);
    return true;
  }

  std::recursive_mutex mutex_; ///< A life that has exited already answers inside begin_life().
  caf::strong_actor_ptr life_;
  std::deque<caf::mailbox_element_ptr> waiting_;
  caf::error last_reason_;
  bool is_retired_ = false;
};

standing_handle& standing(const caf::strong_actor_ptr& handle) {
  return static_cast<standing_handle&>(*handle->get());
}

/// What lasts for as long as the tree may start another life.
struct child_plan {
  child_plan(caf::strong_actor_ptr given, std::function<caf::strong_actor_ptr()> spawn_life)
      : handle{std::move(given)}, spawn{std::move(spawn_life)} {
    handle->home_system->registry().inc_running(); // So that the system waits between lives too.
  }

  child_plan(const child_plan&) = delete;
  child_plan& operator=(const child_plan&) = delete;

  ~child_plan() {
    standing(handle).retire();
    handle->home_system->registry().dec_running();
  }

  caf::strong_actor_ptr handle;
  std::function<caf::strong_actor_ptr()> spawn;
};

/// One life, as the tree sees it. The actor itself runs on the host's scheduler.
class hosted_life final : public actor_cell {
public:
  hosted_life(std::shared_ptr<event_loop> loop, std::shared_ptr<child_plan> plan,
              supervision_tree& tree, node_ptr node)
      : actor_cell{std::move(loop)}, plan_{std::move(plan)}, tree_{&tree}, node_{std::move(node)} {}

  void start() {
    loop().post([self = shared()] { self->activate([&] { self->begin(); }); });
  }

  void stop() override {
    loop().post([self = shared()] { self->tell_to_exit(caf::exit_reason::user_shutdown); });
  }

private:
  [[nodiscard]] std::shared_ptr<hosted_life> shared() {
    return std::static_pointer_cast<hosted_life>(shared_from_this());
  }

  void begin() {
    actor_ = plan_->spawn();
    if (!actor_) {
      return quit({errc::actor_failed, "its spawn function gave no actor"});
    }
    standing(plan_->handle).begin_life(actor_);
    tree_->started(node_);
    actor_->get()->attach_functor(
        [self = shared(), handle = plan_->handle, id = actor_->id()](const caf::error& reason) {
          standing(handle).end_life(id, reason);
          const bool is_normal = !reason || reason == caf::exit_reason::normal ||
                                 reason == caf::exit_reason::user_shutdown;
          self->finish_soon(is_normal ? error{} : error{errc::actor_failed, to_string(reason)});
        });
  }

  void tell_to_exit(caf::exit_reason reason) {
    remote::tell(actor_, caf::make_message_id(), caf::exit_msg{nullptr, make_error(reason)});
  }

  void send_exit() override {
    if (!actor_) {
      return finish_soon({});
    }
    tell_to_exit(caf::exit_reason::kill);
    abandon_.emplace(loop(), [this] { finish_soon({}); }).set(loop().now() + kill_patience);
  }

  /// Any thread.
  void finish_soon(error why) {
    loop().post([self = shared(), why = std::move(why)] { self->finish(why); });
  }

  void finish(const error& why) {
    if (!node_) {
      return;
    }
    if (const auto ended = std::exchange(actor_, nullptr)) {
      standing(plan_->handle).end_life(ended->id(), make_error(caf::exit_reason::kill));
    }
    abandon_.reset();
    plan_ = nullptr;
    tree_->exited(std::exchange(node_, nullptr), std::exchange(quitting_, true) ? reason_ : why);
  }

  std::shared_ptr<child_plan> plan_;
  supervision_tree* tree_;
  node_ptr node_; ///< Null once it has finished.
  caf::strong_actor_ptr actor_;
  std::optional<timer> abandon_;
};

} // namespace

hosted_child make_hosted_child(caf::actor_system& system, std::shared_ptr<event_loop> loop,
                               std::function<caf::strong_actor_ptr()> spawn) {
  auto config = caf::actor_config{};
  const auto plan =
      std::make_shared<child_plan>(caf::make_actor<standing_handle, caf::strong_actor_ptr>(
                                       system.next_actor_id(), system.node(), &system, config),
                                   std::move(spawn));
  auto spawn_life = [loop = std::move(loop), plan](supervision_tree& tree, const node_ptr& node) {
    auto life = std::make_shared<hosted_life>(loop, plan, tree, node);
    life->start();
    return life;
  };
  return {{.spawn = std::move(spawn_life)}, plan->handle};
}

} // namespace weft::detail
