apiVersion: apps/v1
kind: Deployment
metadata:
  name: relaxation
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: relaxation}
  template:
    metadata:
      labels: {app.kubernetes.io/name: relaxation, app.kubernetes.io/component: service}
    spec:
      containers:
        - name: softgrip
          image: softgrip-serve
          args: [serve, relaxation, --host=$(POD_IP), --port=50054, --http-port=9090]
          ports:
            - {name: grpc, containerPort: 50054}
          resources:
            requests: {cpu: "500m", memory: 192Mi}
            limits: {cpu: "1", memory: 512Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: relaxation
spec:
  clusterIP: None # headless, so that a client sees every pod and balances by call
  selector: {app.kubernetes.io/name: relaxation}
  ports:
    - {name: grpc, port: 50054}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: relaxation
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: relaxation}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: relaxation
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: relaxation}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}
