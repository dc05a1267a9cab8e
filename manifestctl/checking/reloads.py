"""Says which host files a running program reads again by itself."""

from manifestctl.findings import Json
from manifestctl.pod.command_line import TRUE, CommandLine, command_lines_of
from manifestctl.pod.containers import containers_of
from manifestctl.rules.config_files.host_files import HostFile, host_files
from manifestctl.rules.host import Host

SERVING = (
    "tls-cert-file",
    "tls-private-key-file",
    "tls-sni-cert-key",
    "client-ca-file",
    "requestheader-client-ca-file",
)
# The beginnings of the flags whose files are watched, or read again for each new connection.
RELOADED = {
    "kube-apiserver": (*SERVING, "etcd-certfile", "etcd-keyfile", "kubelet-client-", "proxy-client-"),
    "kube-controller-manager": (*SERVING, "cluster-signing-"),
    "kube-scheduler": SERVING,
    "etcd": ("cert-file", "key-file", "client-", "peer-cert-file", "peer-key-file", "peer-client-", "peer-crl-file"),
}
# The first release that reloads each config, and each file that a kubeconfig names.
CONFIGS = {"authentication-config": (1, 30), "authorization-config": (1, 30)}
IN_KUBECONFIG = {
    "client-certificate": (1, 19),
    "client-key": (1, 19),
    "tokenFile": (1, 13),
    "certificate-authority": (1, 36),
}


def reloads(pod: Json, path: str, host: Host) -> bool:
    """Whether the pod takes up a new file that is renamed to the host's `path`, wherever it reads that file.

    It is false for a file that the pod does not read. Of an authentication config, `anonymous` is not reloaded.
    """
    real = host.resolve(path)
    uses = [file for file in host_files(pod, host) if host.resolve(file.path) == real]
    return bool(uses) and all(is_reread(pod, file) and not file.is_mounted_alone for file in uses)


def is_reread(pod: Json, file: HostFile) -> bool:
    """Whether the program reads the file again while it runs. One that is mounted alone may still show old content."""
    lines = command_lines_of(containers_of(pod))
    line = next((line for line in lines if line.container.get("name", "") == file.container), None)
    if line is None or not file.flag:
        return False
    if file.named_in:
        return _is_at_least(line, IN_KUBECONFIG.get(str(file.field[-1])))
    if file.flag == "encryption-provider-config":
        switch = line.flag("encryption-provider-config-automatic-reload")
        return switch is not None and (switch.value is None or switch.value in TRUE)
    return file.flag.startswith(RELOADED.get(line.program, ())) or _is_at_least(line, CONFIGS.get(file.flag))


def _is_at_least(line: CommandLine, release: tuple[int, int] | None) -> bool:
    """An image without a version is not trusted to reload."""
    return release is not None and line.build is not None and line.build.version >= release
