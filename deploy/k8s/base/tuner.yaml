apiVersion: apps/v1
kind: Deployment
metadata:
  name: tuner
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: tuner}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tuner, app.kubernetes.io/component: service}
    spec:
      containers:
        - name: softgrip
          image: softgrip-serve
          args: [serve, tuner, --host=$(POD_IP), --port=50056, --http-port=9090]
          ports:
            - {name: grpc, containerPort: 50056}
          env:
            - name: SOFTGRIP_BROKER_URL
              valueFrom: {secretKeyRef: {name: softgrip-urls, key: broker}}
          resources:
            requests: {cpu: "100m", memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: tuner
spec:
  clusterIP: None # headless, so that a client sees every pod and balances by call
  selector: {app.kubernetes.io/name: tuner}
  ports:
    - {name: grpc, port: 50056}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tuner
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tuner}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: tuner
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: tuner}
  minReplicas: 2
  maxReplicas: 4
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}
