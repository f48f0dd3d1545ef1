ARG TERRAFORM_VERSION=1.15.5
ARG OPENTOFU_VERSION=1.11.5

FROM hashicorp/terraform:${TERRAFORM_VERSION} AS terraform
FROM ghcr.io/opentofu/opentofu:${OPENTOFU_VERSION}-minimal AS opentofu

FROM --platform=$BUILDPLATFORM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
ARG TARGETARCH
RUN scripts/build.sh "$VERSION" /out/unwilt "linux/$TARGETARCH"
RUN go run ./scripts/notices ./cmd/unwilt "linux/$TARGETARCH" >/out/THIRD-PARTY-NOTICES.txt

FROM alpine:3.22
RUN apk add --no-cache ca-certificates && adduser -D -u 1000 unwilt
# A root can be planned only by the tool that wrote its state, so the image has both.
COPY --from=terraform /bin/terraform /usr/local/bin/terraform
COPY --from=opentofu /usr/local/bin/tofu /usr/local/bin/tofu
COPY --from=build /out/unwilt /usr/local/bin/unwilt
COPY LICENSE /usr/share/licenses/unwilt/LICENSE
COPY --from=build /out/THIRD-PARTY-NOTICES.txt /usr/share/licenses/unwilt/
USER 1000:1000
ENV HOME=/home/unwilt UNWILT_LOG_FORMAT=json
WORKDIR /workspace
HEALTHCHECK --interval=30s --timeout=5s --start-period=2m \
    CMD ["wget", "-q", "-Y", "off", "-O", "/dev/null", "http://127.0.0.1:7373/healthz"]
ENTRYPOINT ["unwilt"]
CMD ["watch", "--listen", "127.0.0.1:7373"]
