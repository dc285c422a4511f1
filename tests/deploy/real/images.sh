# shellcheck shell=bash disable=SC2154
# Builds deploy/Dockerfile with no engine and no registry. Sourced by run-for-real.

# Keeps the images in the work folder, apart from any others on this machine.
builder() {
  nice timeout --foreground 30m \
    buildah --root "$work/storage" --runroot "$work/state" --storage-driver overlay "$@"
}

debian_mirrors() {
  # shellcheck disable=SC2016 # apt fills in the fields.
  apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' 'Origin: Debian' |
    grep ' bookworm' | sort -u
}

# Like the official debian:12-slim, it has the required packages and apt, and no documentation.
make_base_image() {
  local container
  debian_mirrors >/dev/null || apt-get -qq update
  debian_mirrors | nice timeout --foreground 30m mmdebstrap --variant=minbase \
    --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' \
    --dpkgopt='path-exclude=/usr/share/man/*' bookworm "$work/base.tar" -
  container=$(builder from scratch)
  builder add --quiet "$container" "$work/base.tar" /
  builder config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
  builder commit --quiet --format docker --rm "$container" debian:12-slim
  rm "$work/base.tar"
}

build_stage() { # TAG [BUILDAH_OPTION]...
  builder build --isolation chroot --format docker --layers --pull-never \
    --file "$root/deploy/Dockerfile" --tag "$@" "$root"
}

# Runs a command in a throw-away copy of the Dockerfile's build stage.
in_build_stage() { # [BUILDAH_OPTION]... -- COMMAND...
  local container status=0 options=()
  while [[ $1 != -- ]]; do
    options+=("$1")
    shift
  done
  container=$(builder from --pull-never weft-build)
  builder run --isolation chroot "${options[@]}" "$container" "$@" || status=$?
  builder rm "$container" >/dev/null
  return "$status"
}

# Leaves the image and the packages in $work/built. The second build takes the first one's layers.
build_images() {
  rm -rf "$work/built"
  mkdir -p "$work/built/packages"
  builder inspect --type image debian:12-slim &>/dev/null || make_base_image
  build_stage weft-build --target build
  build_stage weft
  in_build_stage --volume "$work/built/packages:/out" -- cp -r /packages/. /out/
  builder push --quiet weft "docker-archive:$work/built/image.new:localhost/weft:latest"
  mv "$work/built/image.new" "$work/built/image.tar"
}
