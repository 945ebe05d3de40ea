apiVersion: apps/v1
kind: Deployment
metadata:
  name: console
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: console}
  template:
    metadata:
      labels: {app.kubernetes.io/name: console, app.kubernetes.io/component: service}
    spec:
      containers:
        - name: softgrip
          image: softgrip-serve
          args: [serve, console, --host=$(POD_IP), --http-port=8443, --metrics-port=9090]
          ports:
            - {name: https, containerPort: 8443}
          env:
            - {name: SOFTGRIP_PICKER_ADDRESS, value: "dns:///picker:50051"}
            - {name: SOFTGRIP_TUNER_ADDRESS, value: "dns:///tuner:50056"}
          resources:
            requests: {cpu: "100m", memory: 256Mi}
            limits: {cpu: "1", memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: console
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: console}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: console
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: console}
  minReplicas: 2
  maxReplicas: 4
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}
