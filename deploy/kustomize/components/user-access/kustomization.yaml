# Lets every user run kubectl share-proxy offers, why and status. For fewer users, patch the binding's subjects.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- rbac.yaml
