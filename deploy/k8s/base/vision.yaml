apiVersion: apps/v1
kind: Deployment
metadata:
  name: vision
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: vision}
  template:
    metadata:
      labels: {app.kubernetes.io/name: vision, app.kubernetes.io/component: service}
    spec:
      containers:
        - name: softgrip
          image: softgrip-serve
          args: [serve, vision, --host=$(POD_IP), --port=50052, --http-port=9090]
          ports:
            - {name: grpc, containerPort: 50052}
          resources:
            requests: {cpu: "2", memory: 512Mi}
            limits: {cpu: "2", memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: vision
spec:
  clusterIP: None # headless, so that a client sees every pod and balances by call
  selector: {app.kubernetes.io/name: vision}
  ports:
    - {name: grpc, port: 50052}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: vision
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: vision}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: vision
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: vision}
  minReplicas: 2
  maxReplicas: 100
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}
