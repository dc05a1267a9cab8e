apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: default
spec:
  hostNetwork: true
  containers:
  - name: main
    image: lab.local/busybox:1
    command:
    - sh
    - -c
    - trap exit TERM; sleep 3000 & wait
