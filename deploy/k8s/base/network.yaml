apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-by-default
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
# Robots and people come from outside the cluster, and are checked by their credentials.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: from-robots-and-people
spec:
  podSelector:
    matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [picker, relaxation, tuner, console]}]
  ingress:
    - ports: [{port: grpc}, {port: https}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: from-the-picker
spec:
  podSelector:
    matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [vision, hardness]}]
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/name: picker}}}]
      ports: [{port: grpc}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: from-prometheus
spec:
  podSelector: {}
  ingress:
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
      ports: [{port: http}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-dns-and-each-other
spec:
  podSelector: {}
  policyTypes: [Egress]
  egress:
    - to: [{podSelector: {}}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
