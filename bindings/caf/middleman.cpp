#include <weft/middleman.hpp>

#include <unistd.h>

#include <algorithm>
#include <array>
#include <future>
#include <map>
#include <mutex>
#include <random>

#include <caf/actor_registry.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/scoped_actor.hpp>

#if CAF_MAJOR_VERSION >= 1
#include <caf/detail/actor_system_access.hpp>
#include <caf/init_global_meta_objects.hpp>
#else
#include <caf/group_manager.hpp>
#include <caf/group_module.hpp>
#endif

#include <weft/config.hpp>

#include "base/failure.hpp"
#include "base/time.hpp"
#include "ports.hpp"

namespace weft {
namespace detail {

/// What a middleman has once its runtime has started.
struct remoting {
  remoting(caf::actor_system& system, weft::runtime started, const middleman_options& options)
      : close_timeout{options.runtime.close_timeout},
        board{std::make_shared<remote::switchboard>(system, started, options)},
        listening{system, started, *board, options.runtime.session_timeout},
        node{std::move(started)} {
    board->attach();
  }

  remoting(const remoting&) = delete;
  remoting& operator=(const remoting&) = delete;

  ~remoting() {
    board->routes().await_empty_backlogs(after(std::chrono::steady_clock::now(), close_timeout));
    std::ignore = weft::runtime{std::move(node)};
    board->detach();
  }

  duration close_timeout;
  std::shared_ptr<remote::switchboard> board;
  remote::ports listening;
  weft::runtime node;
};

class middleman_state {
public:
  explicit middleman_state(caf::actor_system& system) : system_{&system} {}

  /// Without `options`, it takes them from the environment unless it has started.
  [[nodiscard]] result<remoting*> start(const middleman_options* options = nullptr) {
    const auto lock = std::scoped_lock{mutex_};
    if (is_stopped_) {
      return fail(errc::closed);
    }
    if (running_ && options != nullptr) {
      return fail(errc::busy, "the middleman's runtime has started already");
    }
    if (running_) {
      return running_.get();
    }
    auto chosen = options != nullptr ? *options : middleman_options{};
    return (options != nullptr ? result<>{} : read_config_environment(chosen.runtime))
        .and_then([&] { return start_runtime(*system_, chosen.runtime); })
        .map([&](weft::runtime started) {
          running_ = std::make_unique<remoting>(*system_, std::move(started), chosen);
          return running_.get();
        });
  }

  void stop() {
    auto lock = std::unique_lock{mutex_};
    is_stopped_ = true;
    const auto ending = std::move(running_);
    lock.unlock();
  }

  [[nodiscard]] caf::expected<std::uint16_t> open(remote::offer offered, std::uint16_t port,
                                                  const char* host) {
    const auto running = start();
    if (!running) {
      return make_error(caf::sec::cannot_open_port, running.error().message());
    }
    return (*running)->listening.open(std::move(offered), port, host);
  }

  [[nodiscard]] bool close(std::uint16_t port, std::optional<caf::actor_id> actor) {
    const auto lock = std::scoped_lock{mutex_};
    return running_ && running_->listening.close(port, actor);
  }

  void dial(const std::string& host, std::uint16_t port,
            const std::function<void(caf::expected<remote::introduction>)>& done) {
    if (const auto running = start()) {
      (*running)->listening.dial(host, port, done);
    } else {
      done(make_error(caf::sec::cannot_connect_to_node, running.error().message()));
    }
  }

  [[nodiscard]] caf::expected<remote::introduction> dial_and_wait(const std::string& host,
                                                                  std::uint16_t port) {
    if (const auto ready =
            start().and_then([](remoting* it) { return it->node.prepare_to_block(); });
        !ready) {
      return make_error(caf::sec::cannot_connect_to_node, ready.error().message());
    }
    const auto met = std::make_shared<std::promise<caf::expected<remote::introduction>>>();
    auto outcome = met->get_future();
    dial(host, port, [met](auto found) { met->set_value(std::move(found)); });
    return outcome.get();
  }

  /// An actor that ends with the module.
  void add_helper(const caf::actor& helper) {
    const auto lock = std::scoped_lock{mutex_};
    helpers_.push_back(helper);
  }

  [[nodiscard]] std::vector<caf::actor> take_helpers() {
    const auto lock = std::scoped_lock{mutex_};
    return std::exchange(helpers_, {});
  }

  caf::actor connector; ///< From the module's start to its stop.

private:
  caf::actor_system* system_;
  std::mutex mutex_;
  std::unique_ptr<remoting> running_;
  std::vector<caf::actor> helpers_;
  bool is_stopped_ = false;
};

} // namespace detail

namespace {

/// CAF has no way to ask a system for a module of another library's.
struct loaded_middlemen {
  std::mutex mutex;
  std::map<const caf::actor_system*, middleman*> by_system;

  static loaded_middlemen& all() {
    static auto* const only = new loaded_middlemen; // A system may be a static too.
    return *only;
  }
};

/// CAF's own id is the same for each process that has a pid and a network card, as a restarted
/// container does. Handles to the last one's actors would then reach others.
caf::node_id random_node_id() {
  auto source = std::random_device{};
  auto host = caf::node_id::default_data::host_id_type{};
  std::ranges::generate(host, [&] { return static_cast<std::uint8_t>(source()); });
  return caf::make_node_id(static_cast<std::uint32_t>(::getpid()), host);
}

caf::behavior connect_by_message(caf::event_based_actor* self, detail::middleman_state* state) {
  return {[self, state](caf::connect_atom /*unused*/, const std::string& host, std::uint16_t port) {
    const auto id = self->current_message_id();
    state->dial(host, port, [asker = self->current_sender(), id](auto met) {
      const auto answer = id.is_request() ? id.response_id() : caf::make_message_id();
      met ? detail::remote::tell(asker, answer, met->node, met->actor, met->signatures)
          : detail::remote::tell(asker, answer, met.error());
    });
    return caf::delegated<caf::node_id, caf::strong_actor_ptr, std::set<std::string>>{};
  }};
}

template <class Answer, class... Question>
caf::expected<Answer> ask_and_wait(caf::actor_system& system, const caf::actor& asked,
                                   duration timeout, Question&&... question) {
  auto answer = caf::expected<Answer>{make_error(caf::sec::unexpected_response)};
  const auto self = caf::scoped_actor{system, true};
#if CAF_MAJOR_VERSION >= 1
  auto response = self->mail(std::forward<Question>(question)...).request(asked, timeout);
#else
  auto response = self->request(asked, timeout, std::forward<Question>(question)...);
#endif
  std::move(response).receive([&](Answer& given) { answer = std::move(given); },
                              [&](caf::error& why) { answer = std::move(why); });
  return answer;
}

} // namespace

middleman::middleman(caf::actor_system& system)
    : system_{&system}, state_{std::make_unique<detail::middleman_state>(system)} {
  auto& loaded = loaded_middlemen::all();
  const auto lock = std::scoped_lock{loaded.mutex};
  loaded.by_system[system_] = this;
}

middleman::~middleman() {
  auto& loaded = loaded_middlemen::all();
  const auto lock = std::scoped_lock{loaded.mutex};
  std::erase_if(loaded.by_system, [this](const auto& each) { return each.second == this; });
}

middleman& middleman::of(caf::actor_system& system) {
  auto& loaded = loaded_middlemen::all();
  const auto lock = std::scoped_lock{loaded.mutex};
  const auto found = loaded.by_system.find(&system);
  if (found == loaded.by_system.end()) {
    throw std::logic_error{"this actor system's config has not loaded weft::middleman"};
  }
  return *found->second;
}

result<> middleman::configure(const middleman_options& options) {
  if (options.max_message_bytes < large_message_bytes) {
    return detail::fail(errc::invalid_argument, "max_message_bytes is at least 64 KiB");
  }
  return state_->start(&options).map([](const auto* /*running*/) {});
}

const runtime& middleman::runtime() {
  return state_->start().value()->node;
}

caf::expected<std::uint16_t> middleman::publish_as(const caf::strong_actor_ptr& whom,
                                                   signatures offered, std::uint16_t port,
                                                   const char* host) {
  if (!whom || whom->node() != system_->node()) {
    return make_error(caf::sec::cannot_publish_invalid_actor);
  }
  system_->registry().put(whom->id(), whom);
  return state_->open({whom->id(), std::move(offered)}, port, host);
}

caf::expected<void> middleman::unpublish_id(caf::actor_id whom, std::uint16_t port) {
  if (!state_->close(port, whom)) {
    return make_error(caf::sec::no_actor_published_at_port);
  }
  return {};
}

caf::expected<std::uint16_t> middleman::open(std::uint16_t port, const char* host, bool /*reuse*/) {
  return state_->open({}, port, host);
}

caf::expected<void> middleman::close(std::uint16_t port) {
  if (port == 0 || !state_->close(port, std::nullopt)) {
    return make_error(caf::sec::cannot_close_invalid_port);
  }
  return {};
}

caf::expected<caf::node_id> middleman::connect(const std::string& host, std::uint16_t port) {
  auto met = state_->dial_and_wait(host, port);
  if (!met) {
    return std::move(met.error());
  }
  return met->node;
}

caf::expected<caf::strong_actor_ptr> middleman::remote_actor_as(const signatures& wanted,
                                                                const std::string& host,
                                                                std::uint16_t port) {
  auto met = state_->dial_and_wait(host, port);
  if (!met) {
    return std::move(met.error());
  }
  if (!met->actor) {
    return make_error(caf::sec::no_actor_published_at_port, port);
  }
  if (!system_->assignable(met->signatures, wanted)) {
    return make_error(caf::sec::unexpected_actor_messaging_interface, wanted, met->signatures);
  }
  return met->actor;
}

caf::expected<caf::strong_actor_ptr> middleman::remote_spawn_as(signatures wanted,
                                                                const caf::node_id& node,
                                                                std::string name,
                                                                caf::message arguments,
                                                                duration timeout) {
  const auto running = state_->start();
  const auto server =
      running && node ? (*running)->board->find(node, detail::remote::spawn_server_id) : nullptr;
  if (!server) {
    return make_error(caf::sec::no_route_to_receiving_node);
  }
  return ask_and_wait<caf::strong_actor_ptr>(*system_, caf::actor_cast<caf::actor>(server), timeout,
                                             caf::spawn_atom_v, std::move(name),
                                             std::move(arguments), std::move(wanted));
}

middleman_actor middleman::actor_handle() {
  return caf::actor_cast<middleman_actor>(state_->connector);
}

void middleman::start() {
  state_->connector =
      system_->spawn<caf::hidden + caf::lazy_init>(connect_by_message, state_.get());
}

void middleman::stop() {
  state_->stop();
  // CAF's registry has those that peers have heard of, and must not outlive the scheduler with
  // them.
  const auto self = caf::scoped_actor{*system_, true};
  for (const auto& helper : state_->take_helpers()) {
    self->send_exit(helper, caf::exit_reason::kill);
    self->wait_for(helper);
  }
  state_->connector = nullptr;
}

void* middleman::subtype_ptr() {
  throw std::logic_error{"this actor system has weft's middleman: use weft::middleman::of(system)"};
}

#if CAF_MAJOR_VERSION >= 1

namespace {
[[maybe_unused]] const bool is_undelivered_registered =
    (caf::init_global_meta_objects<caf::id_block::weft_middleman>(), true);
} // namespace

caf::actor_system_module* middleman::make(caf::actor_system& system) {
  // CAF takes any middleman for its own, and ends the process if that one's first type is missing.
  if (caf::detail::global_meta_objects()[caf::detail::io_module_begin].type_name.empty()) {
    const auto filler = std::array{caf::detail::make_meta_object<caf::unit_t>("weft::middleman")};
    caf::detail::set_global_meta_objects(caf::detail::io_module_begin, filler);
  }
  return new middleman{system};
}

// Only the module in this place is asked to monitor nodes.
middleman::id_t middleman::id() const {
  return id_t::middleman;
}

void middleman::init(caf::actor_system_config& /*config*/) {
  if (!system_->node()) {
    caf::detail::actor_system_access{*system_}.node(random_node_id());
  }
}

void middleman::monitor(const caf::node_id& node, const caf::actor_addr& observer) {
  const auto lost = [node, observer] {
    detail::remote::tell(caf::actor_cast<caf::strong_actor_ptr>(observer), caf::make_message_id(),
                         caf::node_down_msg{node, make_error(caf::sec::connection_closed)});
  };
  const auto running = state_->start();
  running ? (*running)->board->watch_node(node, observer, lost) : lost();
}

void middleman::demonitor(const caf::node_id& node, const caf::actor_addr& observer) {
  if (const auto running = state_->start()) {
    (*running)->board->unwatch_node(node, observer);
  }
}

#else

namespace {

/// What `system.groups().get("remote", "name@host:port")` asks.
class remote_groups final : public caf::group_module {
public:
  explicit remote_groups(caf::actor_system& system) : group_module{system, "remote"} {}

  void stop() override {}

  caf::expected<caf::group> get(const std::string& locator) override {
    return middleman::of(system()).remote_group(locator);
  }

  /// A group travels as one of its home's local ones.
  caf::error load(caf::deserializer& /*source*/, caf::group& /*loaded*/) override {
    return caf::sec::no_such_group_module;
  }
};

caf::behavior serve_groups(caf::event_based_actor* /*self*/, caf::group_manager* groups) {
  return {[groups](caf::get_atom /*unused*/, const std::string& name) {
    return groups->get_local(name);
  }};
}

} // namespace

caf::actor_system::module* middleman::make(caf::actor_system& system,
                                           caf::detail::type_list<> /*backends*/) {
  return new middleman{system};
}

// That leaves room for caf::io, and so for a host's brokers.
middleman::id_t middleman::id() const {
  return network_manager;
}

void middleman::init(caf::actor_system_config& config) {
  config.add_message_type<undelivered>("weft::undelivered");
  config.group_module_factories.emplace_back([this] { return new remote_groups{*system_}; });
  if (!system_->node()) {
    // NOLINTNEXTLINE(*-const-cast): only CAF's own modules have a way to set it.
    const_cast<caf::node_id&>(system_->node()) = random_node_id();
  }
}

caf::expected<std::uint16_t> middleman::publish_local_groups(std::uint16_t port, const char* host,
                                                             bool /*reuse*/) {
  const auto server =
      system_->spawn<caf::hidden + caf::lazy_init>(serve_groups, &system_->groups());
  state_->add_helper(server);
  return publish(server, port, host);
}

caf::expected<caf::group> middleman::remote_group(const std::string& name, const std::string& host,
                                                  std::uint16_t port) {
  auto server = remote_actor(host, port);
  if (!server) {
    return std::move(server.error());
  }
  return ask_and_wait<caf::group>(*system_, *server, std::chrono::minutes{1}, caf::get_atom_v,
                                  name);
}

caf::expected<caf::group> middleman::remote_group(const std::string& locator) {
  const auto at = locator.find('@');
  const auto where = address::parse(at == std::string::npos ? "" : locator.substr(at + 1));
  if (!where) {
    return make_error(caf::sec::invalid_argument, std::string{"it is not name@host:port"}, locator);
  }
  return remote_group(locator.substr(0, at), where->host, where->port);
}

#endif

} // namespace weft
