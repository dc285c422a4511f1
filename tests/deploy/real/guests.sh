# shellcheck shell=bash disable=SC2154
# Boots the guests of guests.Dockerfile. Sourced by run-for-real, after images.sh.

build_guest() { # STAGE
  builder build --quiet --isolation chroot --layers --pull-never --target "$1" \
    --file "$root/tests/deploy/real/guests.Dockerfile" --tag "guest-$1" "$work/built" \
    >"$work/guest-$1.log" 2>&1 || { tail -n 40 "$work/guest-$1.log" >&2; return 1; }
}

# The guest finds the deployment files, their manual and these checks under /source.
in_guest() { # STAGE COMMAND...
  local container folder status=0
  build_guest "$1"
  container=$(builder from --pull-never "guest-$1")
  folder=$(builder mount "$container")
  mkdir "$folder/source"
  tar -C "$root" -c --exclude='*.key' deploy docs/deploying.md tests/deploy/real | tar -C "$folder/source" -x
  [[ $1 != engine ]] || cp "$work/built/image.tar" "$folder/"
  nice "$root/tests/vm/debian-vm" --timeout 900 "$folder" "${@:2}" || status=$?
  builder rm "$container" >/dev/null
  return "$status"
}
