#pragma once

/// An attribute for the functions that a lone message passes through: all that they call is
/// inlined, unless it is marked gnu::noinline. Under a sanitizer that would only make the build
/// take minutes longer.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define WEFT_FLATTEN
#else
#define WEFT_FLATTEN gnu::flatten
#endif
