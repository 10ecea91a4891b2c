version: "2"
linters:
  enable: [bodyclose, copyloopvar, depguard, errorlint, forbidigo, gocritic, intrange, misspell, revive, unconvert, unparam]
  settings:
    misspell:
      ignore-rules: [misspelt]
    revive:
      rules:
      - name: exported
      - name: package-comments
      - name: error-return
      - name: context-as-argument
        arguments: [{allowTypesBefore: "*testing.T,testing.TB,*testing.B"}]
      - name: unreachable-code
    forbidigo:
      analyze-types: true
      forbid:
      - pattern: ^((unix|syscall)\.(Kill|Tgkill|PidfdSendSignal)|os\.Process\.(Kill|Signal))$
        msg: only internal/node/enforce signals a process
    # The direction of imports, as in docs/architecture.md.
    depguard:
      rules:
        # These know nothing else of the project.
        lib:
          list-mode: lax
          files: ["**/internal/lib/**", "!$test"]
          deny:
          - pkg: github.com/share-proxy/share-proxy/
          allow:
          - github.com/share-proxy/share-proxy/internal/lib
        device:
          list-mode: lax
          files: ["**/internal/device/**", "!$test"]
          deny:
          - pkg: github.com/share-proxy/share-proxy/
        # Both sides share these, so they know neither.
        formats:
          list-mode: lax
          files: ["**/internal/api/**", "**/config/*.go", "!$test"]
          deny:
          - pkg: github.com/share-proxy/share-proxy/internal/node
          - pkg: github.com/share-proxy/share-proxy/internal/cluster
          - pkg: github.com/share-proxy/share-proxy/pkg
        # The same goes for the pure public packages.
        decisions:
          list-mode: lax
          files: ["**/pkg/rename/**", "**/pkg/replicas/**", "!$test"]
          deny:
          - pkg: github.com/share-proxy/share-proxy/internal/node
          - pkg: github.com/share-proxy/share-proxy/internal/cluster
          - pkg: github.com/share-proxy/share-proxy/pkg/proxy
        # The two sides meet only in the packages above.
        cluster:
          list-mode: lax
          files: ["**/internal/cluster/**", "!$test"]
          deny:
          - pkg: github.com/share-proxy/share-proxy/internal/node
          - pkg: github.com/share-proxy/share-proxy/pkg/proxy
        node:
          list-mode: lax
          files: ["**/internal/node/**", "!$test"]
          deny:
          - pkg: github.com/share-proxy/share-proxy/internal/cluster
          - pkg: github.com/share-proxy/share-proxy/pkg/proxy
        # These decide on values, and call no API server.
        planners:
          list-mode: lax
          files: ["**/internal/cluster/room/**", "**/internal/cluster/quota/**", "!$test"]
          deny:
          - pkg: k8s.io/client-go
          - pkg: github.com/share-proxy/share-proxy/internal/cluster/events
          - pkg: github.com/share-proxy/share-proxy/internal/cluster/reserving
        # Its libraries must not weigh on the proxy or the kubectl plugin.
        controller:
          list-mode: lax
          files: [$all, "!**/internal/cluster/controller/**", "!**/cmd/share-proxy-controller/**", "!**/test/**", "!$test"]
          deny:
          - pkg: sigs.k8s.io/controller-runtime
          - pkg: github.com/share-proxy/share-proxy/internal/cluster/controller
        # On the node, each folder lists those that it may use. The core also opens no connection.
        core:
          list-mode: lax
          files: ["**/internal/node/core/**", "!$test"]
          deny:
          - pkg: github.com/share-proxy/share-proxy/internal/node
          - pkg: google.golang.org/grpc
          - pkg: k8s.io/client-go
          - pkg: k8s.io/kubelet
          allow:
          - github.com/share-proxy/share-proxy/internal/node/core
        node-helpers:
          list-mode: lax
          files: ["**/internal/node/hardware/**", "**/internal/node/kubeapi/**", "**/internal/node/refusal/**", "**/internal/node/timing/**", "!$test"]
          deny:
          - pkg: github.com/share-proxy/share-proxy/internal/node
          allow:
          - github.com/share-proxy/share-proxy/internal/node/hardware
        upstream:
          list-mode: lax
          files: ["**/internal/node/upstream/**", "!$test"]
          deny:
          - pkg: github.com/share-proxy/share-proxy/internal/node
          allow:
          - github.com/share-proxy/share-proxy/internal/node/core
          - github.com/share-proxy/share-proxy/internal/node/refusal
          - github.com/share-proxy/share-proxy/internal/node/timing
        frontend:
          list-mode: lax
          files: ["**/internal/node/frontend/**", "!$test"]
          deny:
          - pkg: github.com/share-proxy/share-proxy/internal/node
          allow:
          - github.com/share-proxy/share-proxy/internal/node/core
          - github.com/share-proxy/share-proxy/internal/node/frontend
          - github.com/share-proxy/share-proxy/internal/node/kubeapi
          - github.com/share-proxy/share-proxy/internal/node/refusal
          - github.com/share-proxy/share-proxy/internal/node/timing
          - github.com/share-proxy/share-proxy/internal/node/upstream
        input:
          list-mode: lax
          files: ["**/internal/node/input/**", "!$test"]
          deny:
          - pkg: github.com/share-proxy/share-proxy/internal/node
          allow:
          - github.com/share-proxy/share-proxy/internal/node/core
          - github.com/share-proxy/share-proxy/internal/node/hardware
          - github.com/share-proxy/share-proxy/internal/node/input
          - github.com/share-proxy/share-proxy/internal/node/kubeapi
        usage:
          list-mode: lax
          files: ["**/internal/node/usage/**", "!$test"]
          deny:
          - pkg: github.com/share-proxy/share-proxy/internal/node
          allow:
          - github.com/share-proxy/share-proxy/internal/node/core
          - github.com/share-proxy/share-proxy/internal/node/hardware
          - github.com/share-proxy/share-proxy/internal/node/usage
        enforce:
          list-mode: lax
          files: ["**/internal/node/enforce/**", "!$test"]
          deny:
          - pkg: github.com/share-proxy/share-proxy/internal/node
          allow:
          - github.com/share-proxy/share-proxy/internal/node/core
          - github.com/share-proxy/share-proxy/internal/node/hardware/cgroup
          - github.com/share-proxy/share-proxy/internal/node/usage
        report:
          list-mode: lax
          files: ["**/internal/node/report/**", "!$test"]
          deny:
          - pkg: github.com/share-proxy/share-proxy/internal/node
          allow:
          - github.com/share-proxy/share-proxy/internal/node/core
          - github.com/share-proxy/share-proxy/internal/node/input/facts
          - github.com/share-proxy/share-proxy/internal/node/kubeapi
          - github.com/share-proxy/share-proxy/internal/node/report
          - github.com/share-proxy/share-proxy/internal/node/usage
  exclusions:
    rules:
    - linters: [forbidigo]
      path: (_test\.go$|^test/|^tools/|^internal/node/enforce/)
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
