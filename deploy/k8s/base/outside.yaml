# What robots and people dial. Each connection lasts a minute, so new pods get their share.
apiVersion: v1
kind: Service
metadata:
  name: picker-outside
spec:
  type: LoadBalancer
  selector: {app.kubernetes.io/name: picker}
  ports: [{name: grpc, port: 50051}]
---
apiVersion: v1
kind: Service
metadata:
  name: relaxation-outside
spec:
  type: LoadBalancer
  selector: {app.kubernetes.io/name: relaxation}
  ports: [{name: grpc, port: 50054}]
---
apiVersion: v1
kind: Service
metadata:
  name: tuner-outside
spec:
  type: LoadBalancer
  selector: {app.kubernetes.io/name: tuner}
  ports: [{name: grpc, port: 50056}]
---
apiVersion: v1
kind: Service
metadata:
  name: console-outside
spec:
  type: LoadBalancer
  selector: {app.kubernetes.io/name: console}
  ports: [{name: https, port: 443, targetPort: https}]
