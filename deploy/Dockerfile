# From the top of the source tree: docker build -f deploy/Dockerfile -t weft:0.1.0 .

FROM debian:12-slim AS build
SHELL ["/bin/bash", "-euo", "pipefail", "-c"]
WORKDIR /source
COPY deploy/packages.sh deploy/
# CPack finds the package's dependencies with dpkg-dev and file.
RUN source deploy/packages.sh && install_missing "${build_packages[@]}" dpkg-dev file
COPY . .
RUN cmake --preset release -DWEFT_BUILD_TESTS=OFF \
 && cmake --build --preset release --parallel "$(nproc)" \
 && (cd build/release && cpack) \
 && mv build/release/weft_*.deb /weft.deb

FROM debian:12-slim
# libibverbs only recommends the providers, and without them it finds no device.
RUN --mount=from=build,source=/weft.deb,target=/tmp/weft.deb \
    apt-get update \
 && DEBIAN_FRONTEND=noninteractive \
    apt-get install -y --no-install-recommends /tmp/weft.deb ibverbs-providers \
 && rm -rf /var/lib/apt/lists/* \
 && install -d -o 10001 -g 10001 /etc/weft
USER 10001:10001
EXPOSE 7400 9464
ENTRYPOINT ["weft"]
CMD ["bench", "--listen", "0.0.0.0:7400", "--metrics", "0.0.0.0:9464", "--key-file", "/etc/weft/cluster.key"]
