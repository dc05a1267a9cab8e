#!/usr/bin/python
import json

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: manifestctl
short_description: Change a Kubernetes static pod, verified and with rollback
description:
  - Runs C(manifestctl apply) when O(content) is given, and C(manifestctl set) otherwise.
  - Fails if the change is refused, is rolled back, leaves the pod down or could not be verified.
  - Supports check mode and diff.
options:
  name:
    description: The pod or file to change. With O(content), the file's name, which may be left out.
    type: str
  content:
    description: A whole manifest.
    type: str
  flags:
    description: Flags to set. A list repeats the flag.
    type: dict
  unset_flags:
    description: Flags to remove.
    type: list
    elements: str
  add_to_flags:
    description: Items to add, by the name of a flag that takes a comma-separated list.
    type: dict
  remove_from_flags:
    description: Items to remove, likewise.
    type: dict
  env:
    description: Environment variables to set.
    type: dict
  unset_env:
    description: Environment variables to remove.
    type: list
    elements: str
  mounts:
    description: Paths to mount, each C(HOSTPATH[:CONTAINERPATH][:ro|rw]).
    type: list
    elements: str
  unmounts:
    description: Mounts to remove, by their path in the container.
    type: list
    elements: str
  image:
    description: The container's image.
    type: str
  container:
    description: The container, among several.
    type: str
  reason:
    description: Why, for the history.
    type: str
  wait:
    description: Whether the change must be verified. Turn it off where no kubelet runs yet.
    type: bool
    default: true
  timeout:
    description: Seconds that the new pod may take to come up.
    type: int
  dir:
    description: The manifest directory, if it is not the kubelet's.
    type: path
  extra_args:
    description: Further options for the command, such as C(--pull) or C(--force).
    type: list
    elements: str
  executable:
    description: The program on the node.
    type: path
    default: manifestctl
"""

EXAMPLES = """
- manifestctl:
    name: kube-apiserver
    flags: {profiling: false}
    add_to_flags: {enable-admission-plugins: [AlwaysPullImages]}

- manifestctl:
    content: "{{ lookup('template', 'haproxy.yaml.j2') }}"
"""

RETURN = """
outcome:
  description: Such as C(unchanged), C(healthy), C(refused) or C(rolled-back).
  returned: when the command came to one
  type: str
report:
  description: The command's whole JSON answer, with its findings and the failed pod's log.
  returned: when the command came to an outcome
  type: dict
"""

MAPPINGS = {"flags": "flag", "add_to_flags": "add-to-flag", "remove_from_flags": "remove-from-flag", "env": "env"}
LISTS = {"unset_flags": "unset-flag", "unset_env": "unset-env", "mounts": "mount", "unmounts": "unmount"}
SCALARS = {"image": "image", "container": "container", "reason": "message", "timeout": "timeout", "dir": "dir"}
EDITS = [*MAPPINGS, *LISTS, "image"]
PARAMETERS = {
    **{name: {"type": "dict"} for name in MAPPINGS},
    **{name: {"type": "list", "elements": "str"} for name in (*LISTS, "extra_args")},
    **{name: {"type": "str"} for name in ("name", "content", "image", "container", "reason")},
    "wait": {"type": "bool", "default": True},
    "timeout": {"type": "int"},
    "dir": {"type": "path"},
    "executable": {"type": "path", "default": "manifestctl"},
}


def settings(module: AnsibleModule, parameter: str) -> list:
    """A mapping as NAME=VALUE words, with YAML's booleans spelt as Go's programs read them."""
    words = []
    for name, given in (module.params[parameter] or {}).items():
        for value in given if isinstance(given, list) else [given]:
            if not isinstance(value, (str, int, float)):
                module.fail_json(msg=f"{parameter}: the value of {name} must be text, a number or a boolean")
            words.append(f"{name}={json.dumps(value) if isinstance(value, bool) else value}")
    return words


def arguments(module: AnsibleModule) -> list:
    params = module.params
    words = ["--yes", "--output=json", "--wait" if params["wait"] else "--no-wait"]
    words += [f"--{option}={word}" for name, option in MAPPINGS.items() for word in settings(module, name)]
    words += [f"--{option}={word}" for name, option in LISTS.items() for word in params[name] or ()]
    words += [f"--{option}={params[name]}" for name, option in SCALARS.items() if params[name] is not None]
    words += (params["extra_args"] or []) + (["--dry-run"] if module.check_mode else [])
    if params["content"] is None:
        return ["set", *words, "--", params["name"]]
    return ["apply", "--filename=-", *words, *([f"--name={params['name']}"] if params["name"] else [])]


def complaint(code: int, report: dict, wait: bool) -> str:
    """Why the next node must not get this change, or an empty string."""
    if code:
        errors = [finding for finding in report["findings"] if finding["severity"] == "error"]
        details = [*(finding["message"] for finding in errors), *report["log"][-3:], report["hint"]]
        return "; ".join(filter(None, [f"{report['outcome']}: {report['message']}", *details]))
    if wait and report["outcome"] == "installed" and report["effects"]:
        return f"{report['path']} has the new content, but {report['message']}; if that is meant, say wait: false"
    return ""


def main() -> None:
    module = AnsibleModule(
        PARAMETERS,
        supports_check_mode=True,
        required_one_of=[["content", *EDITS]],
        required_by=dict.fromkeys(EDITS, "name"),
        mutually_exclusive=[["content", name] for name in (*EDITS, "container")],
    )
    if module.params["content"] == "":
        module.fail_json(msg="content is empty")
    # sudo's PATH lacks /usr/local/bin on some distributions.
    program = module.get_bin_path(module.params["executable"], required=True, opt_dirs=["/usr/local/bin"])
    # Left to itself, Ansible would fill in $NAME and ~ in a flag's value.
    code, out, err = module.run_command(
        [program, *arguments(module)], data=module.params["content"], binary_data=True, expand_user_and_vars=False
    )
    try:
        report = json.loads(out)
    except ValueError:
        module.fail_json(msg=err.strip() or f"manifestctl ended with code {code} and no answer", rc=code)
    result = {"changed": report["changed"], "outcome": report["outcome"], "report": report, "rc": code}
    if module._diff and report["changed"]:
        result["diff"] = {"prepared": report["diff"]}
    for finding in report["findings"]:
        if report["changed"] and finding["severity"] != "note":
            module.warn(f"{finding['path']}: {finding['rule']}: {finding['message']}")
    if reason := complaint(code, report, module.params["wait"]):
        module.fail_json(msg=reason, **result)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
