#!/usr/bin/env bash
# Builds an archive with a static tffs binary for each platform, and SHA256SUMS.
#
#   scripts/release.sh VERSION [DIR]
#
# $TFFS_PLATFORMS, such as "linux/amd64", narrows the list.
set -euo pipefail

version=${1:?usage: scripts/release.sh VERSION [DIR]}
mkdir -p "${2:-dist}"
out=$(cd "${2:-dist}" && pwd)
cd "$(dirname "$0")/.."
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

every_platform=$(echo {linux,darwin,windows}/{amd64,arm64})
archives=()
for platform in ${TFFS_PLATFORMS:-$every_platform}; do
	name=tffs-$version-${platform/\//-}
	mkdir "$stage/$name"
	CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} go build -trimpath -tags disable_grpc_modules \
		-ldflags "-s -w -X $(go list -m)/internal/cli.releaseVersion=$version" -o "$stage/$name/" ./cmd/tffs
	cp -R README.md docs "$stage/$name/"
	tar -C "$stage" -czf "$out/$name.tar.gz" "$name"
	archives+=("$name.tar.gz")
	echo "$out/$name.tar.gz"
done
(cd "$out" && shasum -a 256 "${archives[@]}" >SHA256SUMS)
