#pragma once

#include "runtime/shard/actor_context.hpp"
#include "runtime/shard/mailbox.hpp"

#include <functional>
#include <memory>
#include <utility>
#include <variant>

namespace weft::detail {

// weft's actors are CAF typed actors. These are the faces that they show to the rest of the code,
// so that of the shards' code only caf_system.cpp has to include CAF.

/// An actor's whole interface: the messages that it takes.
template <class... Messages>
struct signatures {
  using message = std::variant<Messages...>;
};

/// One life of an actor, whatever its interface.
class actor_cell : public actor_context, public std::enable_shared_from_this<actor_cell> {
public:
  /// Asks the actor to wind down and exit. Any thread.
  virtual void stop() = 0;

  /// Ends the actor without its help. Any thread.
  void kill(error why) {
    loop().post([self = shared_from_this(), why = std::move(why)] { self->quit(why); });
  }

protected:
  using actor_context::actor_context;
};

template <class Interface>
class typed_cell : public actor_cell {
public:
  /// A message to a life that has ended is discarded. Any thread.
  void send(typename Interface::message message) { deliver(std::move(message), nullptr); }

  /// The same, and `taken` is called just before the actor handles the message.
  virtual void deliver(typename Interface::message message, std::function<void()> taken) = 0;

protected:
  using actor_cell::actor_cell;
};

template <class Interface>
using actor_ref = std::shared_ptr<typed_cell<Interface>>;

/// Has a mailbox's messages sent to one life of its actor, for as long as this exists.
template <class Mailbox>
class mailbox_reader {
public:
  template <class Interface>
  mailbox_reader(Mailbox& source, const actor_ref<Interface>& self) : source_{&source} {
    source.attach(
        [self](const typename Mailbox::message& sent, const std::function<void()>& taken) {
          std::visit([&](const auto& typed) { self->deliver(typed, taken); }, sent);
        });
  }

  mailbox_reader(const mailbox_reader&) = delete;
  mailbox_reader& operator=(const mailbox_reader&) = delete;
  ~mailbox_reader() { source_->detach(); }

private:
  Mailbox* source_;
};

template <class Message>
class handler_of {
public:
  virtual void handle(Message& message) = 0;

protected:
  ~handler_of() = default;
};

template <class Interface>
class behaviour;

/// An actor's state and handlers, as a plain class. It is made on the actor's shard, and destroyed
/// there before the exit is announced.
template <class... Messages>
class behaviour<signatures<Messages...>> : public interface, public handler_of<Messages>... {
public:
  /// True if the actor may exit now. Otherwise it quits when it is ready.
  virtual bool handle_stop() { return true; }
};

template <class Interface>
using behaviour_factory =
    std::function<std::unique_ptr<behaviour<Interface>>(actor_ref<Interface>)>;

using exit_handler = std::function<void(const error&)>;

} // namespace weft::detail
