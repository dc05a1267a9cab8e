- name: Turn on audit logging
  manifestctl:
    name: kube-apiserver
    files:
      /etc/kubernetes/audit.yaml: |
        apiVersion: audit.k8s.io/v1
        kind: Policy
        rules:
        - level: Metadata
    flags:
      audit-policy-file: /etc/kubernetes/audit.yaml
      audit-log-path: /var/log/kubernetes/audit.log
      audit-log-maxbackup: 10
      audit-log-maxsize: 100
    mounts:
      - /etc/kubernetes/audit.yaml
      - /var/log/kubernetes:rw
    reason: audit logging
