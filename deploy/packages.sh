# shellcheck shell=bash disable=SC2034
# The Debian 12 packages that weft needs, and the means to install them. To be sourced.

# prometheus-cpp-dev brings the civetweb, curl and zlib packages that its CMake files ask for.
build_packages=(g++ cmake ninja-build libcaf-dev libibverbs-dev ibverbs-providers prometheus-cpp-dev
                libboost-dev libcli11-dev libfmt-dev nlohmann-json3-dev libexpected-dev
                libssl-dev libtomlplusplus-dev libfabric-dev python3-dev pybind11-dev)
test_packages=(libboost-test-dev openssl python3 iproute2 nftables dpkg-dev file git pkgconf
               libasio-dev libprotobuf-dev protobuf-compiler
               python3-pytest python3-numpy python3-distributed)
mpi_packages=(libopenmpi-dev openmpi-bin)
mpi_test_packages=(libfabric-bin netpipe-openmpi hpcc scalapack-mpi-test)
vm_packages=(qemu-system-x86 busybox-static cpio kmod iproute2 ibverbs-providers procps)
container_packages=(buildah mmdebstrap e2fsprogs qemu-system-x86)
fuzz_packages=(clang-16 libclang-rt-16-dev)
lint_packages=(clang-format-16 clang-tidy-16 shellcheck flake8 mypy git libucx-dev
               libiceoryx-posh-dev libgrpc++-dev protobuf-compiler-grpc libzmq3-dev python3-zmq)
deploy_packages=(prometheus docker-compose systemd python3-yaml)
# Debian's npm conflicts with a Node.js from elsewhere.
hash npm 2>/dev/null || deploy_packages+=(npm)

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    echo "There is no sudo here. Run this as root, then try again: $*" >&2
    return 1
  fi
}

# Installs those of the given packages that are missing. With none missing it needs no privilege.
install_missing() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so nothing is installed. You need the equivalents of: $*" >&2
    return 0
  fi
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}" >&2
  # One unreachable source fails the update, though the others may well have all that is needed.
  as_root apt-get -qq update >&2 || true
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq -y --no-install-recommends install "${missing[@]}" >&2
}
