#include "served_run.hpp"

#include <algorithm>
#include <cstring>
#include <tuple>
#include <utility>

#include "wire_numbers.hpp"

namespace weft::cli {
namespace {

/// More than weft asks for at once, unless that would take too much memory.
std::size_t pool_buffers_for(const bench::plan& plan) noexcept {
  constexpr std::size_t budget_bytes = std::size_t{256} << 20U;
  return std::clamp<std::size_t>(budget_bytes / std::max<std::size_t>(plan.size, 1), 1, 10);
}

std::size_t slot_bytes_for(const bench::plan& plan) noexcept {
  const bool has_slots = plan.test == bench_test::tagged ||
                         plan.test == bench_test::tagged_latency || plan.test == bench_test::put;
  // Always room for an atomic's word, which also keeps the region from being empty.
  return std::max(has_slots ? plan.slots() * plan.operation_bytes() : 0, sizeof(std::uint64_t));
}

} // namespace

served_run::served_run(domain service, shard home, endpoint client, const bench::plan& plan)
    : service_{std::move(service)},
      home_{std::move(home)},
      client_{std::move(client)},
      plan_{plan},
      payloads_{plan, service_},
      pool_{pool_buffers_for(plan), plan.size},
      slots_(slot_bytes_for(plan)) {}

// Any error but `would_block` means that the endpoint is closing.
template <class Send>
void served_run::send_when_writable(const Send& send) {
  if (const auto outcome = send(client_); !outcome && outcome.error().code() == errc::would_block) {
    std::ignore = client_.when_writable([self = shared_from_this(), send](const result<>& room) {
      if (room) {
        self->send_when_writable(send);
      }
    });
  }
}

void served_run::begin() {
  if (plan_.test == bench_test::latency || plan_.test == bench_test::stream) {
    pool_.fill();
  } else if (plan_.test == bench_test::tagged || plan_.test == bench_test::tagged_latency) {
    kept_for_receives_ = shared_from_this();
    for (std::uint64_t tag = 0; tag < ring_.count(); ++tag) {
      post_receive(tag);
    }
    if (receives_posted_ == 0) {
      kept_for_receives_.reset();
    }
  }
  send_tally();
}

void served_run::handle_ping(message ping) {
  if (plan_.lend) {
    send_when_writable([slice = payloads_.current_slice()](const endpoint& client) {
      return client.lend(bench::pong, slice).submit();
    });
  } else {
    reply(bench::pong, payloads_.current());
  }
  handle_data(ping);
}

void served_run::handle_data(message data) {
  count(data.bytes());
  if (out_of_buffers_) {
    out_of_buffers_ = false;
    // This message's buffer is free only after its handler.
    std::ignore = home_.post([client = client_] { client.resume_delivery(); });
  }
}

void served_run::handle_check(message /*check*/) {
  if (plan_.test == bench_test::put) {
    count(slot_of(received_));
  } else {
    client_.close();
  }
}

void served_run::handle_ask(message /*ask*/) {
  plan_.test == bench_test::tagged ? send_tally_when_settled() : send_tally();
}

void served_run::handle_echo(request& call) {
  if (plan_.size < large_message_bytes) {
    call.reply(payloads_.current());
  } else {
    call.reply(payloads_.current(), shared_from_this());
  }
  count(call.bytes());
}

void served_run::handle_expose(request& call) {
  const bool reads = plan_.test == bench_test::get;
  if (const auto& allocated = payloads_.allocated(); allocated && reads) {
    return call.reply(allocated->descriptor().pack());
  }
  const auto access = reads ? rights::remote_read : rights::remote_write | rights::atomic;
  const auto made = service_.register_region(reads ? payloads_.block() : std::span{slots_},
                                             {.access = access, .owner = shared_from_this()});
  if (!made) {
    call.fail(made.error());
    return;
  }
  region_ = *made;
  call.reply(made->descriptor().pack());
}

result<receive_buffer> served_run::supply(std::size_t size) {
  auto buffer = pool_.supply(size);
  out_of_buffers_ = out_of_buffers_ || !buffer;
  return buffer;
}

void served_run::count(std::span<const std::byte> bytes) noexcept {
  ++received_;
  wrong_ += payloads_.matches(bytes) ? 0U : 1U;
  payloads_.advance();
}

void served_run::post_receive(std::uint64_t tag) {
  const auto done = [this](const result<receipt>& got) { handle_tagged(got); };
  if (client_.receive_tagged({.tag = tag}, slot_of(tag)).then(done)) {
    ++receives_posted_;
  } else {
    client_.close();
  }
}

void served_run::handle_tagged(const result<receipt>& got) {
  if (got) {
    if (plan_.test == bench_test::tagged_latency) {
      reply_tagged(got->tag);
    }
    ++received_;
    wrong_ += payloads_.matches(got->tag, slot_of(got->tag).first(got->size)) ? 0U : 1U;
    post_receive(got->tag + ring_.count());
  } else {
    client_.close();
  }
  if (--receives_posted_ == 0) {
    kept_for_receives_.reset();
  }
}

void served_run::reply_tagged(std::uint64_t tag) {
  send_when_writable([this, tag](const endpoint& client) {
    const auto pong = client.send_tagged(tag, payloads_.at(tag));
    return plan_.size < large_message_bytes
               ? pong.submit()
               : pong.then([alive = shared_from_this()](const result<>&) {});
  });
}

/// Tagged messages that came before their receives are still being matched, a round in each turn.
void served_run::send_tally_when_settled() {
  std::ignore = home_.post([this, before = received_, alive = shared_from_this()] {
    received_ == before ? send_tally() : send_tally_when_settled();
  });
}

void served_run::send_tally() {
  tally_ = encode<2>({plan_.test == bench_test::atomic ? atomic_total() : received_, wrong_});
  reply(bench::tally, tally_);
}

void served_run::reply(message_id id, std::span<const std::byte> bytes) {
  send_when_writable([this, id, bytes](const endpoint& client) {
    // A large message is sent in place only if it has a completion.
    return bytes.size() < large_message_bytes
               ? client.send(id, bytes)
               : client.send(id, bytes, [alive = shared_from_this()](const result<>&) {});
  });
}

std::span<std::byte> served_run::slot_of(std::uint64_t index) noexcept {
  return std::span{slots_}.subspan(ring_.offset_of(index), plan_.operation_bytes());
}

std::uint64_t served_run::atomic_total() const noexcept {
  const auto read = [this](auto word) -> std::uint64_t {
    std::memcpy(&word, slots_.data(), sizeof word);
    return word;
  };
  return plan_.size == sizeof(std::uint32_t) ? read(std::uint32_t{}) : read(std::uint64_t{});
}

} // namespace weft::cli
