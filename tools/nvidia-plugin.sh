#!/usr/bin/env bash
# Builds NVIDIA's unmodified device plugin, at the version that test/e2e/nvidia pins, into FILE.
set -euo pipefail

file=$(realpath -m "${1:?usage: tools/nvidia-plugin.sh FILE}")
cd "$(dirname "$0")/../test/e2e/nvidia"
# The flags equal those of the cluster tests, so that both use the same build cache.
CGO_ENABLED=1 go build -ldflags='-s -w' -o "$file" github.com/NVIDIA/k8s-device-plugin/cmd/nvidia-device-plugin
