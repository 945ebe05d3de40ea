apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
spec:
  backoffLimit: 10 # the database may still be starting
  ttlSecondsAfterFinished: 60 # a Job cannot be changed, so the next release needs it gone
  template:
    metadata:
      labels: {app.kubernetes.io/name: migrate}
    spec:
      restartPolicy: OnFailure
      containers:
        - name: softgrip
          image: softgrip-serve
          args: [migrate]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {cpu: "1", memory: 512Mi}
