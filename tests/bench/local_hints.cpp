// To be preloaded. Open MPI 4.1 asks for two capabilities that the shm provider of libfabric 1.17
// does not claim. This drops them from its hints, so that the provider can be measured.

#include <dlfcn.h>

#include <cstdint>

#include <rdma/fabric.h>

extern "C" int fi_getinfo(std::uint32_t version, const char* node, const char* service,
                          std::uint64_t flags, const fi_info* hints, fi_info** info) {
  auto* library = ::dlopen("libfabric.so.1", RTLD_NOW);
  auto* real = reinterpret_cast<decltype(fi_getinfo)*>(::dlsym(library, "fi_getinfo"));
  auto local = hints != nullptr ? *hints : fi_info{};
  local.caps &= ~(FI_LOCAL_COMM | FI_REMOTE_COMM);
  return real(version, node, service, flags, &local, info);
}
