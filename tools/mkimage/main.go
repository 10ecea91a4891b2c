// Mkimage wraps a share-proxy binary in an image tar for `ctr images import`, `docker load` or
// `podman load`. It needs no container engine.
//
//	go run ./tools/mkimage -name localhost/share-proxy:dev -binary bin/share-proxy -o share-proxy.tar
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/share-proxy/share-proxy/tools/image"
)

func main() {
	name := flag.String("name", "", "the image's `NAME:TAG`")
	binary := flag.String("binary", "", "`PATH` of the share-proxy binary")
	output := flag.String("o", "", "the `FILE.tar` to write")
	flag.Parse()
	if err := run(*name, *binary, *output); err != nil {
		fmt.Fprintln(os.Stderr, "mkimage:", err)
		os.Exit(1)
	}
}

func run(name, binary, output string) error {
	if name == "" || binary == "" || output == "" {
		return errors.New("give all of -name NAME:TAG, -binary PATH and -o FILE.tar")
	}
	im, err := image.Program(name, binary, "share-proxy")
	if err != nil {
		return err
	}
	return im.WriteFile(output)
}
