# From the repository's root: docker build -f deploy/Dockerfile -t zmcp .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --profile dist --locked -p zmcp -p hello \
    && mkdir -p /out/zmcp/plugins /out/zmcp/prompts /out/zmcp/resources /out/zmcp/skills /out/data \
    && cp target/dist/libhello.so /out/zmcp/plugins

# Use the same Debian release as the build stage, so that plugins built in that image load in this one.
FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /usr/share/zoneinfo /usr/share/zoneinfo
COPY --from=build /source/target/dist/zmcp /usr/local/bin/
COPY --from=build /out/zmcp /zmcp
COPY --from=build --chown=10001:10001 /out/data /data

USER 10001:10001
ENV ZMCP_HOME=/zmcp HOME=/data
VOLUME ["/zmcp/plugins", "/zmcp/prompts", "/zmcp/resources", "/zmcp/skills", "/data"]
EXPOSE 8090
# Serves stdio by default. For HTTP, add `--listen 0.0.0.0:8090` and mount a /zmcp/zmcp.toml with [auth].
ENTRYPOINT ["zmcp"]
