VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
IMAGE   ?= localhost/share-proxy:dev
PREFIX  ?= $(HOME)/.local
LDFLAGS := -s -w -X main.version=$(VERSION)
GOLANGCI_LINT ?= go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

# go-nvml's header warns about its own deprecated functions.
export CGO_CFLAGS ?= -O2 -g -w
# The race detector needs cgo, which Go turns off on a machine without a C compiler.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: build proxy controller plugin install demo test lint fuzz soak e2e e2e-unit e2e-vm chaos bench gpu-check image dist clean

build: proxy controller plugin

# The tag leaves out gRPC's debug pages, whose templates keep the linker from dropping 4 MB of unused code.
# The controller has the same flags, so that the two share Go's cache.
IMAGE_FLAGS := -trimpath -tags grpcnotrace -ldflags '$(LDFLAGS)'

proxy:
	go build $(IMAGE_FLAGS) -o bin/share-proxy ./cmd/share-proxy

controller:
	go build $(IMAGE_FLAGS) -o bin/share-proxy-controller ./cmd/share-proxy-controller

# The flags are those of tools/dist.sh, so that the two share Go's cache.
plugin:
	CGO_ENABLED=0 go build -trimpath -gcflags all=-dwarf=false -ldflags '$(LDFLAGS)' -o bin/kubectl-share_proxy ./cmd/kubectl-share_proxy

install: proxy plugin
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install bin/share-proxy bin/kubectl-share_proxy cmd/kubectl-share_proxy/kubectl_complete-share_proxy '$(DESTDIR)$(PREFIX)/bin'

demo: proxy
	@go run ./test/demo bin/share-proxy

test:
	go test $(RACE) $(TESTFLAGS) ./...

lint:
	go run ./tools/plain cmd config internal pkg
	go vet ./...
	CGO_ENABLED=0 go vet ./cmd/... ./internal/...
	$(GOLANGCI_LINT) run ./...
	cd test/e2e && go vet ./... && $(GOLANGCI_LINT) run ./...
	cd test/e2e/nvidia && go vet ./... && $(GOLANGCI_LINT) run ./...

FUZZTIME ?= 30s
fuzz:
	go test ./config -run '^$$' -fuzz FuzzParse -fuzztime $(FUZZTIME)
	go test ./pkg/replicas -run '^$$' -fuzz FuzzSlotID -fuzztime $(FUZZTIME)
	go test ./internal/node/usage/proc -run '^$$' -fuzz FuzzCgroup -fuzztime $(FUZZTIME)
	go test ./internal/node/usage/meter -run '^$$' -fuzz FuzzFDInfo -fuzztime $(FUZZTIME)

soak:
	go test ./internal/node/daemon/admission -count=1 -timeout 60m -v -run TestSoak -soak.steps 100000

e2e:
	test/e2e/run.sh $(E2E_LIST)

# The tests of that module which need no cluster: all but those of its top directory.
e2e-unit:
	cd test/e2e && go test $(TESTFLAGS) $$(go list ./... | grep -v '/e2e$$')

e2e-vm:
	E2E_NODE=vm test/e2e/cluster.sh install
	cd test/e2e && go test -count=1 -timeout 60m -v ./vm -boot

chaos:
	cd test/e2e && go test -count=1 -timeout 90m -v ./chaos -lifetimes 500

bench: proxy
	go run ./test/bench bin/share-proxy

gpu-check: proxy
	tools/gpu-check.sh bin/share-proxy

image: proxy controller
	mkdir -p dist
	go run ./tools/mkimage -name '$(IMAGE)' -binary bin/share-proxy -controller bin/share-proxy-controller -o dist/share-proxy-image.tar

dist:
	tools/dist.sh '$(VERSION)'

clean:
	rm -rf bin dist
