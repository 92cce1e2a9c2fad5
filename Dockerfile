FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --profile dist --all-features --locked --package cortex-host

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/dist/cortex-host /usr/local/bin/
USER 65532:65532
WORKDIR /etc/cortex
ENTRYPOINT ["cortex-host"]
CMD ["serve"]
