#!/usr/bin/env bash
# Fills dist/gpu-check with all that the check needs on another machine, given a share-proxy binary.
set -euo pipefail

proxy=$(realpath "${1:?usage: tools/gpu-check.sh SHARE_PROXY_BINARY}")
limit_mib=${GPU_CHECK_LIMIT_MIB:-60}
cd "$(dirname "$0")/.."
if [[ $("$proxy" version) != *"with NVML support"* ]]; then
	echo "gpu-check.sh: $proxy has no NVML support; install a C compiler, and leave CGO_ENABLED unset" >&2
	exit 1
fi

folder=dist/gpu-check
rm -rf "$folder"
mkdir -p "$folder"
go build -trimpath -tags grpcnotrace -ldflags '-s -w' -o "$folder/gpu-check" ./test/gpu-check
install "$proxy" "$folder/share-proxy"
tools/nvidia-plugin.sh "$folder/nvidia-device-plugin"
# Packed, the two take about a third of the room. The check unpacks them for each run.
gzip --no-name "$folder/share-proxy" "$folder/nvidia-device-plugin"
chmod 644 "$folder"/*.gz
nvidia=$(go list -C test/e2e/nvidia -m -f '{{.Dir}}' github.com/NVIDIA/k8s-device-plugin)
install -m 644 "$nvidia/LICENSE" "$folder/LICENSE.nvidia-device-plugin"
install -m 644 LICENSE "$folder/LICENSE"
install -m 644 docs/tasks/gpu-check.md "$folder/README.md"

mib=$(($(du --summarize --bytes "$folder" | cut -f1) >> 20))
if ((mib >= limit_mib)); then
	echo "gpu-check.sh: $folder has $mib MiB, and must stay under $limit_mib; find which program grew with ls -l $folder" >&2
	exit 1
fi
echo "$folder has $mib MiB. Copy it to a machine with an NVIDIA GPU, and run ./gpu-check in it."
