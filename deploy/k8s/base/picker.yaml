apiVersion: apps/v1
kind: Deployment
metadata:
  name: picker
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: picker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: picker, app.kubernetes.io/component: service}
    spec:
      containers:
        - name: softgrip
          image: softgrip-serve
          args: [serve, picker, --host=$(POD_IP), --port=50051, --http-port=9090]
          ports:
            - {name: grpc, containerPort: 50051}
          env:
            - name: SOFTGRIP_REDIS_URL
              valueFrom: {secretKeyRef: {name: softgrip-urls, key: redis}}
          resources:
            requests: {cpu: "500m", memory: 256Mi}
            limits: {cpu: "1", memory: 768Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: picker
spec:
  clusterIP: None # headless, so that a client sees every pod and balances by call
  selector: {app.kubernetes.io/name: picker}
  ports:
    - {name: grpc, port: 50051}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: picker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: picker}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: picker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: picker}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}
