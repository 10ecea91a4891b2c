# NVIDIA's library is loaded at run time and needs glibc, so the build uses cgo. The run-time
# image's glibc must be at least as new as the build image's.
ARG BUILD_IMAGE=docker.io/library/golang:1.26-bookworm
ARG RUNTIME_IMAGE=gcr.io/distroless/base-debian12

# This stage cross-compiles, and the next runs nothing, so no architecture needs an emulator.
FROM --platform=${BUILDPLATFORM} ${BUILD_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
ARG TARGETARCH
RUN cc=$(tools/c-compiler.sh "${TARGETARCH}") && \
    CGO_ENABLED=1 CC="${cc}" GOARCH="${TARGETARCH}" make proxy controller VERSION="${VERSION}"

FROM ${RUNTIME_IMAGE}
COPY --from=build /src/bin/share-proxy /src/bin/share-proxy-controller /usr/bin/
COPY LICENSE /usr/share/doc/share-proxy/LICENSE
ENTRYPOINT ["/usr/bin/share-proxy"]
