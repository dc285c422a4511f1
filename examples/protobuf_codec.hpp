#pragma once

#include <google/protobuf/message_lite.h>

#include <weft/codec.hpp>

/// Lets every protobuf message be a request, a reply or an item.
template <std::derived_from<google::protobuf::MessageLite> Message>
struct weft::codec<Message> {
  static std::string encode(const Message& value) { return value.SerializeAsString(); }

  static weft::result<Message> decode(std::span<const std::byte> bytes) {
    auto value = weft::result<Message>{};
    if (!std::in_range<int>(bytes.size()) ||
        !value->ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
      value = weft::malformed("it is no " + value->GetTypeName());
    }
    return value;
  }
};
