apiVersion: v1
kind: Namespace
metadata:
  name: softgrip
  labels: {pod-security.kubernetes.io/enforce: restricted}
