FROM golang:1.26-bookworm AS build
WORKDIR /source
COPY . .
RUN CGO_ENABLED=0 go build -o /shop-tools .

FROM scratch
COPY --from=build /shop-tools /
USER 65532:65532
ENTRYPOINT ["/shop-tools"]
