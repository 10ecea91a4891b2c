# Runs share-proxy-controller, which makes room on cards for waiting pods. List the component pod-status too: it says which
# pod is on which card. Quotas and memory by name also need the policies of share-proxy manifests --controller.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [rbac.yaml, policy.yaml, deployment.yaml]
