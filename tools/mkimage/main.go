// Mkimage wraps the proxy and the controller in an image tar for `ctr images import`, `docker load` or
// `podman load`. It needs no container engine.
//
//	go run ./tools/mkimage -name localhost/share-proxy:dev -binary bin/share-proxy -controller bin/share-proxy-controller -o share-proxy.tar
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
	controller := flag.String("controller", "", "`PATH` of the share-proxy-controller binary")
	output := flag.String("o", "", "the `FILE.tar` to write")
	flag.Parse()
	if err := run(*name, *binary, *controller, *output); err != nil {
		fmt.Fprintln(os.Stderr, "mkimage:", err)
		os.Exit(1)
	}
}

func run(name, binary, controller, output string) error {
	if name == "" || binary == "" || controller == "" || output == "" {
		return errors.New("give all of -name NAME:TAG, -binary PATH, -controller PATH and -o FILE.tar")
	}
	im, err := image.Program(name, binary, "share-proxy")
	if err != nil {
		return err
	}
	if err := im.AddProgram(controller, "share-proxy-controller"); err != nil {
		return err
	}
	return im.WriteFile(output)
}
