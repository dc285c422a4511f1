#pragma once

// The whole core API. Typed calls, streams and pools are in <weft/services.hpp>, and the CAF
// integration is in <weft/actors.hpp>.
// Every enum is open: its values are fixed, and a later release, or a newer peer, may have more.

#include <weft/address.hpp>
#include <weft/batch.hpp>
#include <weft/buffer.hpp>
#include <weft/call.hpp>
#include <weft/claimed_message.hpp>
#include <weft/collector.hpp>
#include <weft/completion_queue.hpp>
#include <weft/config.hpp>
#include <weft/domain.hpp>
#include <weft/endpoint.hpp>
#include <weft/error.hpp>
#include <weft/event.hpp>
#include <weft/log.hpp>
#include <weft/message.hpp>
#include <weft/metadata.hpp>
#include <weft/nic.hpp>
#include <weft/options.hpp>
#include <weft/pending.hpp>
#include <weft/region.hpp>
#include <weft/runtime.hpp>
#include <weft/security.hpp>
#include <weft/shard.hpp>
#include <weft/status.hpp>
#include <weft/task.hpp>
#include <weft/transfer.hpp>
#include <weft/transport.hpp>
#include <weft/unmap_queue.hpp>
