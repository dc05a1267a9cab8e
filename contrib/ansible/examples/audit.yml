- name: Install the audit policy
  ansible.builtin.copy:
    dest: /etc/kubernetes/audit.yaml
    mode: "0600"
    content: |
      apiVersion: audit.k8s.io/v1
      kind: Policy
      rules:
      - level: Metadata
  register: policy

- name: Turn on audit logging
  manifestctl:
    name: kube-apiserver
    flags:
      audit-policy-file: /etc/kubernetes/audit.yaml
      audit-log-path: /var/log/kubernetes/audit.log
      audit-log-maxbackup: 10
      audit-log-maxsize: 100
    mounts:
      - /etc/kubernetes/audit.yaml
      - /var/log/kubernetes:rw
    reason: audit logging
    # In check mode the policy is not written, and its absence would refuse the change.
    extra_args: "{{ absent_file if ansible_check_mode and policy is changed else [] }}"
  vars:
    absent_file: [--ignore=flag-file-missing, --ignore=host-path-type]
