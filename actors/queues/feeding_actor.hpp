#pragma once

#include "actors/core/messages.hpp"

#include <memory>
#include <utility>

namespace weft::detail {

/// The actor of a queue that pushes batches to a subscriber. It owns the queue's feed: the
/// subscriber and its credit. The supervisor holds the feed between two lives.
template <class Item>
class feeding_actor : public behaviour<queue_interface<Item>> {
public:
  feeding_actor(actor_ref<queue_interface<Item>> self, std::shared_ptr<feed<Item>> lent)
      : self_{std::move(self)}, feed_{std::move(lent)}, reader_{feed_->source().actor(), self_} {
    self_->send(items_ready{}); // An earlier life may have failed before it pushed them.
  }

  void handle(subscriber_set<Item>& change) final { feed_->handle(change); }
  void handle(batch_released& released) final { feed_->handle(released); }
  void handle(items_ready& /*doorbell*/) final { feed_->push(); }
  void handle(queue_closed& /*doorbell*/) final { self_->quit(); }

protected:
  actor_ref<queue_interface<Item>> self_;
  std::shared_ptr<feed<Item>> feed_;

private:
  mailbox_reader<typename feed_source<Item>::mailbox_type> reader_;
};

} // namespace weft::detail
