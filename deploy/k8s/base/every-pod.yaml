# Patched into every softgrip pod.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: softgrip
          envFrom:
            - configMapRef: {name: softgrip}
            - secretRef: {name: softgrip-store, optional: true}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: SOFTGRIP_DATABASE_URL
              valueFrom: {secretKeyRef: {name: softgrip-urls, key: database}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
            - {name: tls, mountPath: /etc/softgrip/tls, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {sizeLimit: 10Gi}}
        - {name: tls, secret: {secretName: softgrip-tls, defaultMode: 0440}}
