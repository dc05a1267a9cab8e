apiVersion: v1
kind: Pod
metadata:
  name: haproxy
  namespace: kube-system
spec:
  hostnetwork: true
  containers:
  - name: haproxy
    image: haproxy:3.0
    env:
    - name: API_PORT
      value: 6443
    volumeMounts:
    - name: config
      mountPath: /usr/local/etc/haproxy
      readOnly: true
  volumes:
  - name: config
    hostPath:
      path: /etc/haproxy
      type: Directory
