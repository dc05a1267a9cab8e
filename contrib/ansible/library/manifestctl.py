#!/usr/bin/python
# This runs on the node's own Python, which can be as old as 3.6.
import json
import tempfile

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: manifestctl
short_description: Change a Kubernetes static pod, verified and with rollback
description:
  - Runs C(manifestctl restart) for O(restart) and O(restart_stale), C(manifestctl set) for O(name) without
    O(content), and C(manifestctl apply) otherwise.
  - Fails if the change is refused, as after a failed rehearsal, is rolled back, leaves the pod down or could not be
    verified.
  - Supports check mode and diff.
options:
  name:
    description: The pod or file to change. With O(content), the file's name, which may be left out.
    type: str
  content:
    description: A whole manifest.
    type: str
  files:
    description: The text of files that the pod reads, by their path on the node. They change with the manifest.
    type: dict
  restart:
    description: Pods to restart, one at a time.
    type: list
    elements: str
  restart_stale:
    description: Whether to restart each pod that runs with an older certificate or config file than the one on disk.
      With O(restart), only those among them.
    type: bool
    default: false
  rehearse:
    description: Whether to run the new pod in isolation first, in check mode too. By default the control plane's are.
    type: bool
  drain:
    description: Seconds that an old API server may linger once its listener has closed, or C(full).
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

- manifestctl:
    files:
      /etc/kubernetes/audit.yaml: "{{ lookup('template', 'audit.yaml.j2') }}"

- manifestctl:
    restart_stale: true
"""

RETURN = """
outcome:
  description: Such as C(unchanged), C(healthy), C(refused) or C(rolled-back).
  returned: when the command came to one
  type: str
report:
  description: The command's whole JSON answer, with its findings and the failed pod's log. With several pods, each has
    its own under C(changes).
  returned: when the command came to an outcome
  type: dict
"""

MAPPINGS = {"flags": "flag", "add_to_flags": "add-to-flag", "remove_from_flags": "remove-from-flag", "env": "env"}
LISTS = {"unset_flags": "unset-flag", "unset_env": "unset-env", "mounts": "mount", "unmounts": "unmount"}
SCALARS = {"reason": "message", **{name: name for name in ("image", "container", "timeout", "drain", "dir")}}
FINE = ("healthy", "running", "installed", "unchanged")
EDITS = [*MAPPINGS, *LISTS, "image"]
PRIVATE = (*MAPPINGS, "content", "files", "extra_args")
HIDDEN = "<hidden>"
PARAMETERS = {
    **{name: {"type": "dict"} for name in (*MAPPINGS, "files")},
    **{name: {"type": "list", "elements": "str"} for name in (*LISTS, "restart", "extra_args")},
    **{name: {"type": "str"} for name in ("name", "content", "image", "container", "reason", "drain")},
    "restart_stale": {"type": "bool", "default": False},
    "rehearse": {"type": "bool"},
    "wait": {"type": "bool", "default": True},
    "timeout": {"type": "int"},
    "dir": {"type": "path"},
    "executable": {"type": "path", "default": "manifestctl"},
}


class DiscreetModule(AnsibleModule):
    """Keeps values and contents out of what Ansible says of the call, in the result and in the node's syslog.

    `no_log` on these parameters would also blank each `2` or `false` of theirs wherever the report has one.
    """

    def invocation(self) -> dict:
        params = dict(self.params)
        for name in (name for name in PRIVATE if params.get(name)):
            params[name] = dict.fromkeys(params[name], HIDDEN) if isinstance(params[name], dict) else HIDDEN
        return {"module_args": params}

    def log(self, msg, log_args=None) -> None:
        if msg.startswith("Invoked with"):
            msg, log_args = f"Invoked with {self.invocation()['module_args']}", None
        super().log(msg, log_args)

    def exit_json(self, **result) -> None:
        super().exit_json(**{**result, "invocation": self.invocation()})

    def fail_json(self, msg, **result) -> None:
        result.pop("cmd", None)
        super().fail_json(msg=msg, **{**result, "invocation": self.invocation()})


def settings(module: AnsibleModule, parameter: str) -> list:
    """A mapping as NAME=VALUE words, with YAML's booleans spelt as Go's programs read them."""
    words = []
    for name, given in (module.params[parameter] or {}).items():
        for value in given if isinstance(given, list) else [given]:
            if not isinstance(value, (str, int, float)):
                module.fail_json(msg=f"{parameter}: the value of {name} must be text, a number or a boolean")
            words.append(f"{name}={json.dumps(value) if isinstance(value, bool) else value}")
    return words


def staged_files(module: AnsibleModule) -> list:
    """Returns HOST_PATH=SOURCE words. The sources are private, and Ansible removes them when the module ends."""
    words = []
    for path, text in (module.params["files"] or {}).items():
        if not isinstance(text, str):
            module.fail_json(msg=f"files: the content of {path} must be text")
        descriptor, source = tempfile.mkstemp(dir=module.tmpdir)
        with open(descriptor, "w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            file.write(text)
        words.append(f"{path}={source}")
    return words


def arguments(module: AnsibleModule) -> list:
    params = module.params
    words = ["--yes", "--output=json", "--wait" if params["wait"] else "--no-wait"]
    words += [f"--{option}={word}" for name, option in MAPPINGS.items() for word in settings(module, name)]
    words += [f"--{option}={word}" for name, option in LISTS.items() for word in params[name] or ()]
    words += [f"--{option}={params[name]}" for name, option in SCALARS.items() if params[name] is not None]
    words += [f"--put={word}" for word in staged_files(module)]
    if params["rehearse"] is not None:
        words.append("--rehearse" if params["rehearse"] else "--no-rehearse")
    words += (params["extra_args"] or []) + (["--dry-run"] if module.check_mode else [])
    if params["restart"] or params["restart_stale"]:
        return ["restart", *words, *(["--stale"] if params["restart_stale"] else []), "--", *(params["restart"] or ())]
    if params["content"] is not None:
        return ["apply", "--filename=-", *words, *([f"--name={params['name']}"] if params["name"] else [])]
    if params["name"]:
        return ["set", *words, "--", params["name"]]
    return ["apply", *words]


def check_request(module: AnsibleModule) -> None:
    """Ends the module where the parameters contradict each other or ask for nothing."""
    params = module.params
    writes = [name for name in ("content", "files", *EDITS) if params[name] is not None]
    restarts = params["restart"] or params["restart_stale"]
    if params["content"] == "":
        module.fail_json(msg="content is empty")
    if restarts and (writes or params["name"]):
        module.fail_json(msg=f"a restart cannot be combined with {', '.join(writes) or 'name'}; give it its own task")
    if not (writes or restarts or params["restart"] == []):
        module.fail_json(msg=f"one of these is required: content, files, restart, restart_stale, {', '.join(EDITS)}")
    if not restarts and not any(params[name] for name in ("name", "content", "files")):
        module.exit_json(changed=False, outcome="unchanged")


def complaint(code: int, report: dict, wait: bool) -> str:
    """Returns why the next node must not get this change, or an empty string."""
    changes = report.get("changes", [report])
    if code:
        details = [f"{report['outcome']}: {report['message']}"]
        for change in changes:
            if change["outcome"] not in FINE and change["message"] != report["message"]:
                details.append(change["message"])
            details += [finding["message"] for finding in change["findings"] if finding["severity"] == "error"]
            details += [*change["log"][-3:], change["hint"]]
        return "; ".join(filter(None, details))
    for change in changes:
        if wait and change["outcome"] == "installed" and change["effects"]:
            return f"{change['path']} has the new content, but {change['message']}; if that is meant, say wait: false"
    return ""


def warn(module: AnsibleModule, change: dict) -> None:
    for finding in change["findings"]:
        if finding["severity"] != "note":
            module.warn(f"{finding['path']}: {finding['rule']}: {finding['message']}")
    rehearsal = change.get("rehearsal") or {}
    if module.params["rehearse"] and rehearsal.get("result") == "skipped":
        module.warn(f"{change['path']} was not rehearsed: {rehearsal['reason']}")


def main() -> None:
    module = DiscreetModule(
        PARAMETERS,
        supports_check_mode=True,
        required_by=dict.fromkeys(EDITS, "name"),
        mutually_exclusive=[["content", name] for name in (*EDITS, "container")],
    )
    check_request(module)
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
    changes = [change for change in report.get("changes", [report]) if change["changed"]]
    if module._diff and changes:
        result["diff"] = {"prepared": "".join(change["diff"] for change in changes)}
    for change in changes:
        warn(module, change)
    reason = complaint(code, report, module.params["wait"])
    if reason:
        module.fail_json(msg=reason, **result)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
