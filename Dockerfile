# One image with all four programs. docker-compose.yml shows it in use.

# Debian 12 has no GCC 16, so it comes from conda-forge. Its specs file would give the programs an RPATH into /opt/gcc.
FROM mambaorg/micromamba:2 AS compiler
USER root
RUN micromamba create --yes --prefix /opt/gcc --override-channels --channel conda-forge \
        "gcc_impl_linux-$(uname -m | sed s/x86_64/64/)=16" \
    && rm /opt/gcc/lib/gcc/*/*/specs

FROM debian:12-slim AS build
COPY --from=compiler /opt/gcc /opt/gcc
WORKDIR /source
COPY scripts/install-dependencies scripts/
RUN scripts/install-dependencies package
COPY . .
# --sysroot=/ selects Debian's C library instead of conda-forge's.
RUN prefix="/opt/gcc/bin/$(uname -m)-conda-linux-gnu" && make deb CC="$prefix-gcc --sysroot=/" AR="$prefix-gcc-ar"

FROM debian:12-slim
# curl is for health checks. The package's generated password must not be shared by everyone who has the image.
RUN --mount=from=build,source=/source/build,target=/build \
    useradd --system --uid 900 --user-group --home-dir /var/lib/webr webr \
    && apt-get update \
    && apt-get install -y --no-install-recommends curl systemd-standalone-sysusers /build/webr_*.deb \
    && rm -r /var/lib/apt/lists/* /etc/webr/admin-password \
    && install -d -m 700 -o webr -g webr /var/lib/webr
COPY config/container.yaml /etc/webr/webr.yaml
USER 900:900
ENV STATE_DIRECTORY=/var/lib/webr
VOLUME /var/lib/webr
EXPOSE 3000 3001 3002
CMD ["gerouter", "-c", "/etc/webr/webr.yaml", "--all"]
