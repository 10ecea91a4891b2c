# NVIDIA cards shared four ways, by pods that may borrow the memory that the others do not use.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../../base
components:
- ../../components/memory-limit
- ../../components/usage
# If you add hardened-toolkit, which replaces the proxy's capabilities, list this one again after it.
- ../../components/overuse
configMapGenerator:
- {name: share-proxy, namespace: share-proxy, behavior: replace, files: [config.yaml]}
