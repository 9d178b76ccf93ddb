#!/usr/bin/env bash
# Installs tffs outside the checkout in each way that users do, and loads a
# checkpoint with it: from the archive that scripts/release.sh left in DIR, and
# from the current commit by go install and go get.
#
#   scripts/check-install.sh DIR
set -euo pipefail

dist=$(cd "${1:?usage: scripts/check-install.sh DIR}" && pwd)
cd "$(dirname "$0")/.."
module=$(go list -m)
commit=$(git rev-parse HEAD)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone --quiet --bare . "$work/repository"
cp -R testdata/mlp "$work/mlp"
cd "$work"

echo "From the archive:"
(cd "$dist" && shasum -a 256 --check --quiet SHA256SUMS)
tar -xzf "$dist"/tffs-*-"$(go env GOOS)-$(go env GOARCH)".tar.gz --strip-components 1
./tffs version
./tffs ckpt verify mlp

# Git fetches the module from the clone, into a module cache that is thrown away.
export GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_0="url.file://$work/repository.insteadOf" GIT_CONFIG_VALUE_0="https://$module"
export GIT_CONFIG_KEY_1=protocol.https.allow GIT_CONFIG_VALUE_1=never
GOPROXY="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"
export GOPROXY GOPRIVATE=${module%/*} GOMODCACHE=$work/modules GOBIN=$work/bin
export GOFLAGS="-modcacherw -trimpath" CGO_ENABLED=0

echo "By go install:"
go install "$module/cmd/tffs@$commit"
bin/tffs version
bin/tffs ckpt verify mlp

echo "By go get:"
mkdir program
cd program
cat >main.go <<PROGRAM
package main

import (
	"context"
	"fmt"
	"log"

	"$module/checkpoint"
	"$module/plugins"
)

func main() {
	fsys, err := plugins.NewFS(nil)
	if err != nil {
		log.Fatal(err)
	}
	r, err := checkpoint.Open(context.Background(), fsys, "../mlp", nil)
	if err != nil {
		log.Fatal(err)
	}
	all, err := r.ReadAll(context.Background(), nil)
	if err != nil || len(all) == 0 {
		log.Fatal("nothing was loaded: ", err)
	}
	fmt.Println(len(all), "tensors")
}
PROGRAM
go mod init example.com/program
go get "$module/checkpoint@$commit" "$module/plugins@$commit"
go run .
