# The root file systems that run-for-real boots with tests/vm/debian-vm.

FROM debian:12-slim AS booting
ENV DEBIAN_FRONTEND=noninteractive
# The kernel is unpacked and not installed, since it needs no initial RAM disk.
RUN apt-get -qq update \
 && apt-get -qq -y --no-install-recommends install systemd-sysv kmod \
 && cd /tmp \
 && apt-get -qq download "$(apt-cache depends linux-image-cloud-amd64 | grep -o 'linux-image-[0-9].*')" \
 && dpkg -x linux-image-*.deb kernel \
 && mv kernel/boot/vmlinuz-* /boot/vmlinuz \
 && mv kernel/lib/modules /usr/lib/ \
 && depmod "$(ls /usr/lib/modules)" \
 && rm -r kernel linux-image-*.deb

FROM booting AS engine
RUN apt-get -qq update \
 && apt-get -qq -y --no-install-recommends install docker.io docker-compose apparmor dbus python3-yaml

# The guest has no network, so the packages' dependencies wait for it in apt's cache.
FROM booting AS minimal
COPY packages /packages
RUN apt-get -qq update \
 && apt-get -qq -y --no-install-recommends --download-only install /packages/*.deb
