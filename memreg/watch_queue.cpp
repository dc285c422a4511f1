#include "memreg/watch_queue.hpp"

#include <unordered_map>

#include "memreg/notifier.hpp"

namespace weft::detail {
namespace {

class routed_queue final : public watch_queue {
public:
  routed_queue(std::shared_ptr<notifier> source, doorbell bell)
      : source_{std::move(source)}, fired_{std::move(bell)} {}

  ~routed_queue() override {
    for (auto& [id, open] : watches_) {
      source_->remove(open);
    }
  }

  result<watch_id> add(address_range range, std::uint64_t cookie) override {
    const auto id = watch_id{++last_id_};
    auto& added = watches_[id];
    added.range = range;
    added.event = {id, cookie};
    added.queue = &fired_;
    const auto armed = source_->arm(added);
    if (!armed) {
      watches_.erase(id);
    }
    return armed.map([id] { return id; });
  }

  bool may_have_event(address_range range) override { return source_->may_have_event(range); }

  void remove(watch_id id) override {
    if (const auto found = watches_.find(id); found != watches_.end()) {
      source_->remove(found->second);
      watches_.erase(found);
    }
  }

  std::optional<unmap_event> take() override {
    const auto* oldest = source_->take(fired_);
    if (oldest == nullptr) {
      return std::nullopt;
    }
    const auto event = oldest->event;
    remove(event.watch);
    return event;
  }

  [[nodiscard]] std::size_t watches() const noexcept override { return watches_.size(); }
  [[nodiscard]] bool settled() const noexcept override { return source_->settled(); }
  [[nodiscard]] const doorbell& bell() const noexcept override { return fired_.bell; }

private:
  std::shared_ptr<notifier> source_;
  fired_watches fired_;
  std::unordered_map<watch_id, watch> watches_;
  std::uint64_t last_id_ = 0;
};

} // namespace

result<std::unique_ptr<watch_queue>> open_watch_queue(std::shared_ptr<notifier> source) {
  auto found = source ? result<std::shared_ptr<notifier>>{std::move(source)} : notifier::shared();
  return found.and_then([](const std::shared_ptr<notifier>& running) {
    return doorbell::open().map([&](doorbell bell) -> std::unique_ptr<watch_queue> {
      return std::make_unique<routed_queue>(running, std::move(bell));
    });
  });
}

} // namespace weft::detail
