# From the top of the source tree: docker build -f deploy/Dockerfile -t weft:0.2.0 .

FROM debian:12-slim AS build
SHELL ["/bin/bash", "-euo", "pipefail", "-c"]
WORKDIR /source
COPY deploy/packages.sh deploy/
# CPack finds the packages' dependencies with dpkg-dev and file.
RUN source deploy/packages.sh && install_missing "${build_packages[@]}" dpkg-dev file
COPY . .
RUN cmake --preset release -DWEFT_BUILD_TESTS=OFF \
 && cmake --build --preset release --parallel "$(nproc)" \
 && (cd build/release && cpack) \
 && mkdir /packages \
 && mv build/release/libweft[0-9]*.deb build/release/weft-tools_*.deb /packages/

FROM debian:12-slim
# Not RUN --mount, which Docker's classic builder lacks, and Buildah 1.28 gets wrong for a cached stage.
COPY --from=build /packages /tmp/packages
# libibverbs only recommends the providers, and without them it finds no device.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive \
    apt-get install -y --no-install-recommends /tmp/packages/*.deb ibverbs-providers \
 && rm -rf /tmp/packages /var/lib/apt/lists/* \
 && install -d -o 10001 -g 10001 /etc/weft
USER 10001:10001
EXPOSE 7400 9464
ENTRYPOINT ["weft"]
CMD ["bench", "--listen", "0.0.0.0:7400", "--metrics", "0.0.0.0:9464", "--key-file", "/etc/weft/cluster.key"]
