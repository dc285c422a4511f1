#pragma once

// The core API, and the layer for services that is built on it. <weft/asio.hpp> is apart.

#include <weft/async.hpp>
#include <weft/byte_stream.hpp>
#include <weft/codec.hpp>
#include <weft/executor.hpp>
#include <weft/group.hpp>
#include <weft/method.hpp>
#include <weft/pool.hpp>
#include <weft/serve.hpp>
#include <weft/stream.hpp>
#include <weft/topic.hpp>
#include <weft/trace.hpp>
#include <weft/weft.hpp>
#include <weft/when_all.hpp>
