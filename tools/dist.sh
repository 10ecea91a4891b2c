#!/usr/bin/env bash
# Writes release archives for linux/amd64 and linux/arm64, and their checksums, to dist/.
# NVML needs cgo, and so a C compiler for each target. CC_AMD64 and CC_ARM64 name other ones.
# With REQUIRE_NVML=1, a missing compiler is an error and not a warning.
#
# It also writes archives of the kubectl plugin for PLUGIN_PLATFORMS, and a krew manifest for them.
# DOWNLOAD_URL is where the archives will be. Without it the manifest has only their file names,
# which is enough for kubectl krew install --manifest FILE --archive FILE.
set -euo pipefail

version=${1:-}
if [[ $# -ne 1 || ! $version =~ ^[0-9A-Za-z][0-9A-Za-z._+-]*$ ]]; then
	echo "usage: tools/dist.sh VERSION, such as v1.2.3, with only letters, digits and . _ + -" >&2
	exit 2
fi
read -ra platforms <<<"${PLUGIN_PLATFORMS-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64}"
url=${DOWNLOAD_URL:-}
if [[ -n $url && ! $url =~ ^https?://[0-9A-Za-z._~:/%+@-]+$ ]]; then
	echo "dist.sh: DOWNLOAD_URL is not a plain http or https address of a folder" >&2
	exit 2
fi
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p dist
archives=()

pack() {
	local arch=$1 cc=$2 cross=$3 cgo=1
	local name=share-proxy-$version-linux-$arch
	if [[ -z $cc ]]; then
		cc=$cross
		[[ $(go env GOHOSTOS)/$(go env GOHOSTARCH) != "linux/$arch" ]] || cc=$(go env CC)
	fi
	if ! command -v "${cc%% *}" >/dev/null; then
		if [[ ${REQUIRE_NVML:-} == 1 ]]; then
			echo "dist.sh: $cc is missing, so $name.tar.gz would lack NVML support; install that compiler" >&2
			exit 1
		fi
		cgo=0
		echo "dist.sh: $cc is missing, so $name.tar.gz has NO NVML SUPPORT: it cannot learn the model," \
			"index or size of an NVIDIA card. Install that compiler for a full build." >&2
	fi
	mkdir -p "$work/$name/config"
	GOOS=linux GOARCH=$arch CGO_ENABLED=$cgo CC=$cc \
		go build -trimpath -tags grpcnotrace -ldflags "-s -w -X main.version=$version" -o "$work/$name/share-proxy" ./cmd/share-proxy
	cp -R LICENSE README.md deploy docs "$work/$name"
	cp -R config/default.yaml config/examples config/schema.json "$work/$name/config"
	rm -f "$work/$name"/deploy/*.go
	tar -C "$work" --owner=0 --group=0 --numeric-owner -czf "dist/$name.tar.gz" "$name"
	archives+=("$name.tar.gz")
	echo "dist/$name.tar.gz"
}

# pack_plugin also adds the archive to the krew manifest.
pack_plugin() {
	local os=${1%/*} arch=${1#*/} program=kubectl-share_proxy
	local name=kubectl-share-proxy-$version-$os-$arch
	mkdir "$work/$name"
	cp LICENSE "$work/$name"
	if [[ $os == windows ]]; then
		program+=.exe
	else
		cp cmd/kubectl-share_proxy/kubectl_complete-share_proxy "$work/$name"
	fi
	GOOS=$os GOARCH=$arch CGO_ENABLED=0 go build -trimpath -gcflags all=-dwarf=false \
		-ldflags "-s -w -X main.version=$version" -o "$work/$name/$program" ./cmd/kubectl-share_proxy
	(cd "$work/$name" && tar --owner=0 --group=0 --numeric-owner -czf - -- *) >"dist/$name.tar.gz"
	archives+=("$name.tar.gz")
	echo "dist/$name.tar.gz"
	cat >>"$work/krew.yaml" <<-YAML
		  - selector:
		      matchLabels: {os: $os, arch: $arch}
		    uri: ${url:+${url%/}/}$name.tar.gz
		    sha256: "$(sha256sum "dist/$name.tar.gz" | cut -d ' ' -f 1)"
		    bin: $program
	YAML
}

pack_plugins() {
	local platform semver=$version
	[[ $semver =~ ^v[0-9]+\.[0-9]+\.[0-9]+ ]] || semver=v0.0.0-g${version//[._+]/-} # krew takes nothing else
	cat >"$work/krew.yaml" <<-YAML
		apiVersion: krew.googlecontainertools.github.com/v1alpha2
		kind: Plugin
		metadata:
		  name: share-proxy
		spec:
		  version: $semver
		  shortDescription: Operate the GPUs that share-proxy offers
		  description: |
		    Shows where a cluster's cards have room, explains why a pod is Pending,
		    and takes a single card out of service.
		  platforms:
	YAML
	for platform in "${platforms[@]}"; do pack_plugin "$platform"; done
	cp "$work/krew.yaml" "dist/kubectl-share-proxy-$version-krew.yaml"
	echo "dist/kubectl-share-proxy-$version-krew.yaml"
}

pack amd64 "${CC_AMD64:-}" x86_64-linux-gnu-gcc
pack arm64 "${CC_ARM64:-}" aarch64-linux-gnu-gcc
((${#platforms[@]} == 0)) || pack_plugins
cd dist
sha256sum "${archives[@]}" >"share-proxy-$version-checksums.txt"
