#include <vector>

#include "descriptors.hpp"
#include "targets.hpp"

using namespace weft::detail::c;

weft_status weft_descriptor_length(const weft_descriptor* descriptor, uint64_t* length) {
  return guarded([&] { required(length, "length") = unpacked(descriptor).length; });
}

weft_status weft_region_register(weft_runtime* runtime, void* bytes, size_t size, uint32_t access,
                                 const weft_option* options, weft_region** region) {
  return create(region, [&] {
    return open(runtime)
        .node.register_region(buffer_of(bytes, size), read_region_options(options, access))
        .value();
  });
}

weft_status weft_region_allocate(weft_runtime* runtime, size_t size, uint32_t access,
                                 const weft_option* options, weft_region** region) {
  return create(region, [&] {
    return open(runtime).node.allocate_region(size, read_region_options(options, access)).value();
  });
}

weft_status weft_region_free(weft_region* region) {
  return destroy(region);
}

weft_status weft_region_bytes(const weft_region* region, void** bytes, size_t* size) {
  return guarded([&] {
    const auto all = open(region).memory.bytes();
    required(bytes, "bytes") = all.data();
    required(size, "size") = all.size();
  });
}

weft_status weft_region_descriptor(const weft_region* region, weft_descriptor* descriptor) {
  return guarded([&] { pack_into(descriptor, open(region).memory.descriptor()); });
}

weft_status weft_region_revoke(weft_region* region, weft_target done) {
  return run_operation(nullptr, done, [&](const auto& /*target*/, const auto& /*how*/) {
    return open(region).memory.revoke();
  });
}

weft_status weft_grant_new(weft_region* region, weft_endpoint* holder, const weft_range* ranges,
                           size_t count, uint32_t access, const weft_option* options,
                           weft_grant** grant) {
  return create(grant, [&] {
    auto listed = std::vector<weft::region_range>{};
    for (const auto& each : list_of(ranges, count, "ranges")) {
      listed.push_back({each.offset, each.length});
    }
    return open(region)
        .memory.grant(open(holder).peer, listed, rights_of(access), read_grant_options(options))
        .value();
  });
}

weft_status weft_grant_free(weft_grant* grant) {
  return destroy(grant);
}

weft_status weft_grant_descriptor(const weft_grant* grant, weft_descriptor* descriptor) {
  return guarded([&] { pack_into(descriptor, open(grant).right.descriptor()); });
}

weft_status weft_grant_revoke(weft_grant* grant, weft_target done) {
  return run_operation(nullptr, done, [&](const auto& /*target*/, const auto& /*how*/) {
    return open(grant).right.revoke();
  });
}

weft_status weft_lend(weft_endpoint* endpoint, uint16_t id, weft_region* region, size_t offset,
                      size_t size, const weft_option* options, weft_target done) {
  return run_operation(options, done, [&](const auto& target, const auto& how) {
    target.require_listener();
    return open(endpoint).peer.lend(weft::message_id{id},
                                    open(region).memory.slice(offset, size).value(), how);
  });
}
