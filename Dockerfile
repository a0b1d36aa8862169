FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --root /out

FROM debian:bookworm-slim
# The certificates are for model providers and the hub, and curl is for the health check.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 --no-create-home --home-dir /data recap \
    && install -d -o recap -g recap -m 700 /data
COPY --from=build /out/bin/recap /usr/local/bin/recap
USER 10001
# On this address the server starts only with a key in its database, or with RECAP_TRUST_HEADERS.
ENV RECAP_LISTEN=0.0.0.0:8080 RECAP_DATA_DIR=/data
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["curl", "-fsS", "--noproxy", "*", "http://127.0.0.1:8080/readyz"]
ENTRYPOINT ["recap"]
CMD ["serve"]
