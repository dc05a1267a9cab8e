- name: Renew the certificates
  ansible.builtin.command: kubeadm certs renew all
  changed_when: true

- name: Restart the pods that run with the old ones, and an API server whose loopback certificate would end first
  manifestctl:
    restart_stale: true
    reason: certificates renewed
