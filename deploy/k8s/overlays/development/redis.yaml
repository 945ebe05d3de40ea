# Neither needs a disk: gateways repeat their events, and the database holds the jobs.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redis-commands
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: redis-commands}
  template:
    metadata:
      labels: {app.kubernetes.io/name: redis-commands}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: redis
          image: redis:7.2
          command: [redis-server]
          args:
            [--save, "", --maxmemory-policy, noeviction, --requirepass, $(PASSWORD), --bind, $(POD_IP),
             --port, "0", --tls-port, "6379", --tls-auth-clients, "no",
             --tls-cert-file, /etc/softgrip/tls/tls.crt, --tls-key-file, /etc/softgrip/tls/tls.key]
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: PASSWORD
              valueFrom: {secretKeyRef: {name: softgrip-urls, key: redis_password}}
          ports: [{name: redis, containerPort: 6379}]
          readinessProbe: {tcpSocket: {port: redis}}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: tls, mountPath: /etc/softgrip/tls, readOnly: true}]
      volumes: [{name: tls, secret: {secretName: softgrip-tls, defaultMode: 0440}}]
---
apiVersion: v1
kind: Service
metadata:
  name: redis-commands
spec:
  type: LoadBalancer # gateways dial it
  selector: {app.kubernetes.io/name: redis-commands}
  ports: [{name: redis, port: 6379}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: redis-commands
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: redis-commands}
  ingress:
    - ports: [{port: redis}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: redis-jobs
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: redis-jobs}
  template:
    metadata:
      labels: {app.kubernetes.io/name: redis-jobs}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: redis
          image: redis:7.2
          command: [redis-server]
          args:
            [--save, "", --maxmemory-policy, noeviction, --requirepass, $(PASSWORD), --bind, $(POD_IP)]
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: PASSWORD
              valueFrom: {secretKeyRef: {name: softgrip-urls, key: broker_password}}
          ports: [{name: redis, containerPort: 6379}]
          readinessProbe: {tcpSocket: {port: redis}}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: Service
metadata:
  name: redis-jobs
spec:
  selector: {app.kubernetes.io/name: redis-jobs}
  ports: [{name: redis, port: 6379}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: redis-jobs
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: redis-jobs}
  ingress:
    - ports: [{port: redis}]
      from: [{podSelector: {matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [tuner, worker]}]}}]
