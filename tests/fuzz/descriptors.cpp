// A packed region descriptor, and then a range of it as a peer would name one to a region table.

#include "fuzz/script.hpp"
#include "memreg/region_cache.hpp"

namespace weft::detail::fuzz {
namespace {

/// What precedes the packed descriptor in an input.
struct range_request {
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
  std::uint32_t needed = 0;
  std::uint16_t basic = 0; ///< Odd for the table in key_mode::basic.
  std::uint16_t from_holder = 0;
};

/// A table with regions and grants, some of them ended, and a plain list of what it should allow.
class known_regions {
public:
  struct entry {
    region_descriptor named;
    mutable_bytes bytes;
    bool is_grant = false;
    errc refusal = errc::none; ///< Whatever is asked.
  };

  explicit known_regions(key_mode mode)
      : mode_{mode}, table_{{7, 100, keys_for(mode), {}, std::make_shared<memory_counters>()}} {
    const auto open = add_region(4096, rights::all);
    const auto closed = add_region(1000, rights::remote_read);
    const auto removed = add_region(64, rights::all);
    add_region(8, rights::nic_atomic);
    add_grant(closed, rights::remote_write, holder_, errc::none);
    add_grant(open, rights::all, holder_ + 1, errc::access_denied);
    add_grant(removed, rights::all, holder_, errc::invalid_key);
    table_.remove(entries_[removed].named.generation);
    entries_[removed].refusal = errc::invalid_key;
  }

  [[nodiscard]] const std::vector<entry>& entries() const noexcept { return entries_; }

  void check(const remote_range& named, rights needed, bool from_holder) {
    const auto found = cache_.resolve(table_, named, needed, [&](std::uint64_t holder) {
      return from_holder && holder == holder_;
    });
    const auto meant = std::ranges::find_if(entries_, [&](const entry& each) {
      return each.named.incarnation == named.incarnation && each.named.key == named.key &&
             each.named.generation == named.generation;
    });
    const auto expected =
        meant == entries_.end() ? errc::invalid_key : verdict(*meant, named, needed, from_holder);
    require((found ? errc::none : found.error().code()) == expected,
            "a range resolves if and only if the peer has the right to all of it");
    if (found) {
      const auto bytes = found->bytes.front();
      require(bytes.data() == meant->bytes.data() + (named.address - meant->named.address) &&
                  bytes.size() == named.length && found->bytes.size() == named.length,
              "a range resolves to the bytes that it names");
      touch(bytes);
    }
  }

private:
  static std::shared_ptr<key_space> keys_for(key_mode mode) {
    auto options = domain_options{};
    options.keys = mode;
    return std::make_shared<key_space>(options);
  }

  static errc verdict(const entry& meant, const remote_range& named, rights needed,
                      bool from_holder) {
    if (meant.refusal != errc::none) {
      return meant.refusal;
    }
    if ((meant.is_grant && !from_holder) || !includes(meant.named.access, needed)) {
      return errc::access_denied;
    }
    std::uint64_t end = 0;
    const bool inside = !__builtin_add_overflow(named.address, named.length, &end) &&
                        named.address >= meant.named.address &&
                        end <= meant.named.address + meant.bytes.size();
    return inside ? errc::none : errc::out_of_bounds;
  }

  std::size_t add_region(std::size_t size, rights access) {
    const auto bytes = std::make_shared<byte_vector>(size);
    const auto key =
        mode_ == key_mode::scalable ? std::optional<std::uint64_t>{entries_.size()} : std::nullopt;
    const auto memory = std::make_shared<region_memory>(region_memory{*bytes, bytes});
    entries_.push_back({table_.add(memory, {access, key}, nullptr).value(), *bytes});
    return entries_.size() - 1;
  }

  void add_grant(std::size_t region, rights access, std::uint64_t holder, errc refusal) {
    const auto part = entries_[region].bytes.subspan(16, 40);
    const auto named =
        table_.add_grant(entries_[region].named.generation, scattered{part}, access, holder);
    entries_.push_back({named.value(), part, true, refusal});
  }

  key_mode mode_;
  region_table table_;
  region_cache cache_;
  std::uint64_t holder_ = 3;
  std::vector<entry> entries_;
};

known_regions& regions_for(const range_request& asked) {
  static auto basic = known_regions{key_mode::basic};
  static auto scalable = known_regions{key_mode::scalable};
  return asked.basic % 2 == 1 ? basic : scalable;
}

void run_descriptors(std::string_view input) {
  auto operands = step{bytes_of_text(input)};
  const auto asked = operands.take<range_request>();
  const auto packed = operands.rest();
  auto unpacked = region_descriptor::unpack(packed);
  if (!unpacked) {
    require_printable(unpacked.error().message());
    return;
  }
  require(std::ranges::equal(unpacked->pack(), packed), "a descriptor has one packed form");
  require(unpacked->address + unpacked->length >= unpacked->address, "a region does not wrap");

  // Virtual addresses differ from run to run, so those in an input count from the region's start.
  auto& regions = regions_for(asked);
  for (const auto& each : regions.entries()) {
    unpacked->address += each.named.generation == unpacked->generation ? each.named.address : 0;
  }
  const auto needed = static_cast<rights>(asked.needed % 32);
  const bool from_holder = asked.from_holder % 2 == 1;
  regions.check(remote_range::of(*unpacked, asked.offset, asked.length), needed, from_holder);
  regions.check(remote_range::of(*unpacked, 0, unpacked->length), unpacked->access, from_holder);
}

corpus descriptors_seeds() {
  auto seeds = corpus{};
  for (const auto basic : {std::uint16_t{0}, std::uint16_t{1}}) {
    const auto asked =
        range_request{4, 4, static_cast<std::uint32_t>(rights::remote_read), basic, 1};
    for (auto each : regions_for(asked).entries()) {
      each.named.address = 0;
      seeds.emplace_back(text_of_bytes(bytes_of(asked))) += text_of_bytes(each.named.pack());
    }
  }
  return seeds;
}

} // namespace

const target descriptors_target{"descriptors", run_descriptors, descriptors_seeds};

} // namespace weft::detail::fuzz
