apiVersion: apps/v1
kind: Deployment
metadata:
  name: hardness
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: hardness}
  template:
    metadata:
      labels: {app.kubernetes.io/name: hardness, app.kubernetes.io/component: service}
    spec:
      containers:
        - name: softgrip
          image: softgrip-serve
          args: [serve, hardness, --host=$(POD_IP), --port=50053, --http-port=9090]
          ports:
            - {name: grpc, containerPort: 50053}
          resources:
            requests: {cpu: "100m", memory: 192Mi}
            limits: {cpu: "1", memory: 512Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: hardness
spec:
  clusterIP: None # headless, so that a client sees every pod and balances by call
  selector: {app.kubernetes.io/name: hardness}
  ports:
    - {name: grpc, port: 50053}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hardness
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: hardness}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: hardness
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: hardness}
  minReplicas: 2
  maxReplicas: 6
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}
