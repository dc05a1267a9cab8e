# Runs a file of tasks on one node at a time, and stops at the first failure, such as a rollback:
#
#   ansible-playbook -i inventory rollout.yml -e changes=examples/audit.yml --check --diff
- name: Change static pods, one node at a time
  hosts: "{{ nodes | default('control_plane') }}"
  become: true
  gather_facts: false
  serial: 1
  any_errors_fatal: true
  module_defaults:
    manifestctl:
      executable: "{{ manifestctl_executable | default('manifestctl') }}"
      rehearse: "{{ rehearse | default(omit) }}"
  tasks:
    - name: Make the changes
      ansible.builtin.import_tasks: "{{ changes }}"

    - name: Restart the pods whose certificates or config files are newer than they are
      manifestctl:
        restart_stale: true
      when: restart_stale | default(false) | bool

    # A change that an earlier run left failing is "unchanged" in this one, and must not reach the next node.
    - name: Require every static pod of this node to be up
      ansible.builtin.command:
        argv: ["{{ manifestctl_executable | default('manifestctl') }}", status]
      register: manifestctl_status
      until: manifestctl_status.rc == 0
      retries: "{{ (settle_seconds | default(120) | int) // 5 + 1 }}"
      delay: 5
      changed_when: false
      when: require_up | default(true) | bool and not ansible_check_mode
