FROM rust:1.95-bookworm AS dependencies
WORKDIR /build
# The AWS SDK is most of the build, so it gets a layer that changes only with the dependencies.
COPY Cargo.toml Cargo.lock ./
RUN mkdir src && echo 'fn main() {}' > src/main.rs \
    && cargo build --locked --release \
    && cargo clean --release --package fleetgate \
    && rm -r src

FROM dependencies AS build
COPY build.rs ./
COPY migrations migrations
COPY static static
COPY templates templates
COPY src src
RUN cargo build --locked --release

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /data --shell /usr/sbin/nologin fleetgate \
    && install -d -o fleetgate -g fleetgate /data
COPY --from=build /build/target/release/fleetgate /usr/local/bin/fleetgate
USER 10001:10001
WORKDIR /data
VOLUME /data
# No FLEETGATE_DATABASE, which would outrank a PostgreSQL in the settings. The default is a file in this folder.
ENV FLEETGATE_LISTEN=0.0.0.0:8080
EXPOSE 8080
# The second try is for a listener with TLS, whose certificate will not name the loopback address.
# A proxy in the variables is for the clouds, and Docker defines no status for a failure but 1.
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD probe() { curl -fsk --noproxy '*' "$1://127.0.0.1:${FLEETGATE_LISTEN##*:}/healthz"; }; probe http || probe https || exit 1
ENTRYPOINT ["fleetgate"]
CMD ["serve"]
