# Publishes a pushed tag: the images and the chart on ghcr.io, and the archives and the chart as a
# GitHub release. The work is in tools/, where test/release runs it. buildah, helm and gh come with
# the runner.
name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

concurrency: release-${{ github.ref }}

defaults:
  run:
    shell: bash

jobs:
  build:
    name: Test and package
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
    outputs:
      version: ${{ steps.names.outputs.version }}
      prerelease: ${{ steps.names.outputs.prerelease }}
      image: ${{ steps.names.outputs.image }}
      charts: ${{ steps.names.outputs.charts }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # Every later step takes the tag from here, where it has been checked.
      - name: Check the tag, and derive the names
        id: names
        env:
          REPOSITORY: ${{ github.repository }}
          TAG: ${{ github.ref_name }}
        run: tools/release-names.sh "$REPOSITORY" "$TAG" | tee -a "$GITHUB_OUTPUT"
      - uses: actions/setup-go@v6
        with:
          # The newest patch release, as in the Dockerfile. go.mod would give the oldest.
          go-version: "1.26"
          check-latest: true
          # Another run could have written to a cache.
          cache: false
      - run: make test
      - name: Install the arm64 cross compiler
        run: |
          sudo apt-get update -q
          sudo apt-get install -y -q --no-install-recommends gcc-aarch64-linux-gnu libc6-dev-arm64-cross
      - name: Package the archives and the chart
        env:
          VERSION: ${{ steps.names.outputs.version }}
          IMAGE: ${{ steps.names.outputs.image }}
          DOWNLOAD_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ steps.names.outputs.version }}
        run: |
          make dist VERSION="$VERSION" REQUIRE_NVML=1
          tools/chart.sh "$VERSION" "$IMAGE"
      - uses: actions/upload-artifact@v6
        with:
          name: dist
          path: dist/
          if-no-files-found: error

  push:
    name: Push the images and the chart
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
      packages: write
    env:
      VERSION: ${{ needs.build.outputs.version }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          name: dist
          path: dist
      - name: Log in to the registry
        env:
          ACTOR: ${{ github.actor }}
          TOKEN: ${{ github.token }}
        run: |
          buildah login --username "$ACTOR" --password-stdin ghcr.io <<<"$TOKEN"
          helm registry login --username "$ACTOR" --password-stdin ghcr.io <<<"$TOKEN"
      - name: Build and push the images
        env:
          IMAGE: ${{ needs.build.outputs.image }}
          SOURCE: ${{ github.server_url }}/${{ github.repository }}
        run: tools/push-images.sh "$VERSION" "docker://$IMAGE:$VERSION" --label "org.opencontainers.image.source=$SOURCE"
      - name: Push the chart
        env:
          CHARTS: ${{ needs.build.outputs.charts }}
        run: helm push "dist/share-proxy-${VERSION#v}.tgz" "$CHARTS"

  release:
    name: Create the release
    needs: [build, push]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: dist
          path: dist
      - name: Attach the archives, their checksums, the krew manifest and the chart
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
          VERSION: ${{ needs.build.outputs.version }}
          PRERELEASE: ${{ needs.build.outputs.prerelease }}
          IMAGE: ${{ needs.build.outputs.image }}
          CHARTS: ${{ needs.build.outputs.charts }}
        run: |
          gh release create "$VERSION" dist/* --verify-tag --prerelease="$PRERELEASE" --title "$VERSION" \
            --notes "The image is $IMAGE:$VERSION, and the chart is $CHARTS/share-proxy, version ${VERSION#v}."
