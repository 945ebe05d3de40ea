apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: store
spec:
  accessModes: [ReadWriteOnce] # which is why this overlay is for one node
  resources: {requests: {storage: 10Gi}}
