FROM golang:1.26-bookworm AS helm
ARG HELM=helm.sh/helm/v4@v4.2.0
ARG HELM_SUM=h1:J+0TmTtPK2NuS6z9Z2WOcIX0nGGJylokEZLt0fi0X4U=
WORKDIR /src
RUN go mod download -json "$HELM" | grep -F "\"Sum\": \"$HELM_SUM\"" \
    && CGO_ENABLED=0 go build -C "$(go env GOMODCACHE)/$HELM" -trimpath -ldflags "-s -w" -o /helm ./cmd/helm

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --package holdfast-operator

# Only the binary, the libraries that it links, the CA roots and Helm, as `cargo xtask image` lays them out.
RUN install -D target/release/holdfast /rootfs/usr/local/bin/holdfast \
    && cp --parents --dereference $(ldd target/release/holdfast | grep -o '/[^ ]*') \
        /etc/ssl/certs/ca-certificates.crt /rootfs

FROM scratch
COPY --from=build /rootfs /
COPY --from=helm /helm /usr/local/bin/helm
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/holdfast"]
CMD ["run"]
