// Makes two TUN devices, `near` and `far`, and carries packets between them after a delay, for
// kernels that have no netem. It prints a line when they exist, and ends with its standard input.

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <deque>
#include <string_view>
#include <system_error>
#include <tuple>

#include <fmt/core.h>

#include "process_pair.hpp"

namespace {

using std::chrono::steady_clock;

int make_device(std::string_view name) {
  auto request = ifreq{};
  request.ifr_flags = IFF_TUN | IFF_NO_PI;
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  const int device = ::open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
  if (device < 0 || ::ioctl(device, TUNSETIFF, &request) != 0) {
    throw std::system_error{errno, std::generic_category(), "making a TUN device"};
  }
  return device;
}

/// One direction. TCP's windows bound what it holds.
class delay_line {
public:
  delay_line(int from, int to, steady_clock::duration delay) noexcept
      : from_{from}, to_{to}, delay_{delay} {}

  /// Gives the time at which the next packet is due.
  steady_clock::time_point turn() {
    const auto now = steady_clock::now();
    for (ssize_t size = 0; (size = ::read(from_, buffer_.data(), buffer_.size())) > 0;) {
      packets_.push_back({now + delay_, {buffer_.data(), static_cast<std::size_t>(size)}});
    }
    for (; !packets_.empty() && packets_.front().due <= now; packets_.pop_front()) {
      std::ignore = ::write(to_, packets_.front().bytes.data(), packets_.front().bytes.size());
    }
    return packets_.empty() ? now + delay_ : packets_.front().due;
  }

private:
  struct packet {
    steady_clock::time_point due;
    std::string bytes;
  };

  int from_;
  int to_;
  steady_clock::duration delay_;
  std::deque<packet> packets_;
  std::vector<char> buffer_ = std::vector<char>(std::size_t{1} << 16U);
};

} // namespace

int main(int argc, char** argv) try {
  const auto arguments = weft::bench::arguments_of(argc, argv, 1, "ROUND_TRIP_MS");
  const auto delay = std::chrono::microseconds{std::stoul(arguments[1]) * 500};
  const int near = make_device("near");
  const int far = make_device("far");
  auto outward = delay_line{near, far, delay};
  auto inward = delay_line{far, near, delay};
  fmt::print(stderr, "ready\n");
  auto watched =
      std::array<pollfd, 3>{{{STDIN_FILENO, POLLIN, 0}, {near, POLLIN, 0}, {far, POLLIN, 0}}};
  while (watched[0].revents == 0) {
    const auto left = std::max(std::min(outward.turn(), inward.turn()) - steady_clock::now(),
                               steady_clock::duration{});
    const auto whole = std::chrono::floor<std::chrono::seconds>(left);
    const auto limit = timespec{whole.count(), std::chrono::nanoseconds{left - whole}.count()};
    ::ppoll(watched.data(), watched.size(), &limit, nullptr);
  }
  return 0;
} catch (const std::exception& failure) {
  fmt::print(stderr, "bench_delay_line: {}\n", failure.what());
  return 1;
}
