"""Checks that the parts of the cluster still accept each other's tokens and certificates."""

import json
import ssl
from contextlib import suppress
from typing import TYPE_CHECKING

from manifestctl.components.addresses import join_address
from manifestctl.components.api_server import ApiServer
from manifestctl.components.kubeadm import CLUSTER_INFO
from manifestctl.errors import ManifestctlError
from manifestctl.findings import Json
from manifestctl.node.discovery.address import is_this_node
from manifestctl.node.kube_api.client import ApiRequest, ApiUnreachable, Kubeconfig, api_get, connection_to
from manifestctl.node.kube_api.users import ApiAccess, api_users, try_users
from manifestctl.node.logs.container import epoch_of
from manifestctl.node.peers import COMMON_NAME, Peers
from manifestctl.status.checks.cluster import NO_MANAGER, NO_SERVER, OUTSIDE, PUBLIC, SYSTEM, Cluster, needed
from manifestctl.status.checks.model import Access, CheckResult, Fails, Skips, Token, Tokens
from manifestctl.status.checks.storage import identity

if TYPE_CHECKING:
    from manifestctl.components.pem import Certificate

ACCOUNT = f"{PUBLIC}/serviceaccounts/default"
TOKEN_REQUEST = ApiRequest(f"{ACCOUNT}/token", "POST", {"spec": {"expirationSeconds": 3600}})
CLIENT_SIGNERS = ("cluster-signing-kubelet-client-cert-file", "cluster-signing-kube-apiserver-client-cert-file")


def _issue_token(cluster: Cluster) -> Token:
    cluster.require(Access.TRY)
    cluster.find(ACCOUNT)
    return _token_in(cluster.demand(TOKEN_REQUEST, "the request for a token"))


def _token_in(answer: Json) -> Token:
    return Token(answer["status"]["token"], epoch_of(answer["status"]["expirationTimestamp"]) or 0.0)


def issued_tokens(cluster: Cluster) -> Tokens:
    own, peers, others, accepted_at = _issue_token(cluster), Peers(cluster.node.kubelet, cluster.pods), {}, {}
    for server in (server for server in peers.others if not server.trouble):
        with suppress(ManifestctlError, KeyError, Skips):
            if _accepts(cluster, own, server.address):
                accepted_at[str(server)] = server.address
            if _accepts(cluster, theirs := _token_in(peers.ask(server, TOKEN_REQUEST).json())):
                others[str(server)] = theirs
    return Tokens(own, others, accepted_at)


def accepts_old_token(cluster: Cluster) -> str:
    tokens = needed(cluster.earlier.tokens, cluster.earlier.gap)
    if tokens.own.expires < cluster.node.clock.time() + 60:
        raise Skips("the token from before the change has run out")
    if cluster.earlier.identity not in (None, identity(cluster)):
        raise Skips("it is another cluster")
    if refused := next((name for name, token in tokens.others.items() if not _accepts(cluster, token)), None):
        raise Fails(f"the API server answers 401 to the tokens that the one on {refused} issues")
    if not _accepts(cluster, tokens.own):
        raise Fails("the API server answers 401 to a token from before the change")
    return "the API server accepts a token from before the change"


def accepts_new_token(cluster: Cluster) -> str:
    if not _accepts(cluster, token := _issue_token(cluster)):
        raise Fails("the API server answers 401 to a token that it has just issued")
    before = cluster.before.tokens if cluster.before and cluster.access is not Access.SCRATCH else None
    for name, address in before.accepted_at.items() if before else ():
        if not _accepts(cluster, token, address):
            raise Fails(f"the API server on {name} answers 401 to a token that this one has just issued")
    return "a new token is accepted"


def _accepts(cluster: Cluster, token: Token, other: tuple[str, int] | None = None) -> bool:
    bearer = cluster.admin.anonymous()._replace(token=token.text)
    if other is None:
        return cluster.ask(ApiRequest("/api"), bearer).status != 401
    try:
        return api_get(bearer._replace(server_name=COMMON_NAME), "/api", via=other).status != 401
    except ApiUnreachable as error:
        raise Skips(f"the API server at {other[0]} does not answer: {error}") from None


def working_kubeconfigs(cluster: Cluster) -> frozenset[str]:
    return frozenset(access.user.kubeconfig for access in _accesses(cluster) if not access.fault)


def serves_kubeconfigs(cluster: Cluster) -> str:
    worked = needed(
        cluster.earlier.kubeconfigs or None, "none of the node's kubeconfigs is known to have worked before"
    )
    # A live server that is still starting turns users away too. If it lets no administrator in, the guard sees that.
    if cluster.access is not Access.SCRATCH:
        needed(cluster.admin)
    faults = [access for access in _accesses(cluster) if access.fault and access.user.kubeconfig in worked]
    if refused := next((one for one in faults if one.is_refusal and not OUTSIDE.search(one.fault)), None):
        raise Fails(str(refused))
    if faults:
        raise Skips(str(faults[0]))
    return f"the {len(worked)} kubeconfigs that worked still do"


def _accesses(cluster: Cluster) -> list[ApiAccess]:
    address = needed(needed(cluster.server, NO_SERVER).address, "the API server's address is unknown")
    return try_users(api_users(cluster.node, cluster.pods), address, is_alone=cluster.access is Access.SCRATCH)


def advertises_own_address(cluster: Cluster) -> bool:
    """Any other address may lead back only from outside."""
    server = needed(cluster.server, NO_SERVER)
    return is_this_node(host := server.setting("advertise-address") or "") and not _silence(server, host)


def _silence(server: ApiServer, host: str) -> str | None:
    try:
        api_get(connection_to(_url(host, needed(server.port, "its port is unknown")), None).unverified(), "/livez")
    except ApiUnreachable as error:
        return str(error)
    return None


def pods_trust_server(cluster: Cluster) -> str:
    """A pod dials the address of the Service `kubernetes`, and trusts what the controller-manager has published."""
    server = needed(cluster.server, NO_SERVER)
    address = cluster.find("/api/v1/namespaces/default/services/kubernetes")["spec"]["clusterIP"]
    published = cluster.ask(ApiRequest(f"{PUBLIC}/configmaps/kube-root-ca.crt")).json().get("data") or {}
    authorities = {
        "the controller-manager's --root-ca-file": cluster.manager and cluster.manager.file("root-ca-file"),
        "the ConfigMap kube-root-ca.crt": published.get("ca.crt", "").encode(),
    }
    for source, authority in needed({key: one for key, one in authorities.items() if one} or None, NO_MANAGER).items():
        try:
            cluster.send(connection_to(_url(address, 443), authority), ApiRequest("/livez"))
        except (ValueError, OSError):
            raise Skips(f"{source} cannot be read") from None
        except ApiUnreachable as error:
            verdict = Fails if isinstance(error.cause, ssl.SSLCertVerificationError) else Skips
            raise verdict(f"for a pod that dials {address} and trusts {source}, {error}") from None
    advertised = server.setting("advertise-address")
    if advertised and cluster.before and cluster.before.advertises_own_address:
        silence = _silence(server, advertised)
        if silence and (is_this_node(advertised) or cluster.access is not Access.SCRATCH):
            raise Fails(f"pods are sent to its --advertise-address, {advertised}: {silence}")
    return f"a pod can verify the API server at {address}"


def reaches_kubelet(cluster: Cluster) -> str:
    path = f"/api/v1/nodes/{cluster.node.kubelet.node_name}"
    status = cluster.find(path).get("status", {})
    needed(cluster.node.kubelet.pid or None, "the kubelet is not running")
    try:
        if cluster.is_planned:
            answer = api_get(_as_api_server(cluster, status), "/healthz")
        else:
            answer = cluster.send(cluster.admin, ApiRequest(f"{path}/proxy/healthz"))
    except ApiUnreachable as error:
        verdict = Fails if cluster.is_planned and not isinstance(error.cause, TimeoutError) else Skips
        raise verdict(f"the call to this node's kubelet fails: {error}") from None
    # The API server's own refusal of the administrator is an object, and the kubelet's is plain text.
    if answer.status == 429 or (answer.status == 403 and answer.json().get("kind") == "Status"):
        raise Skips(f"the API server answers {answer}")
    if answer.status in (400, 401, 403, 502, 503) or answer.json().get("kind") == "Status":
        raise Fails(f"the call to this node's kubelet gets {answer}")
    return "the API server reaches this node's kubelet"


def _as_api_server(cluster: Cluster, status: Json) -> Kubeconfig:
    """A rehearsal has no way to the kubelet, so we call it ourselves with the planned settings."""
    server = needed(cluster.server, NO_SERVER)
    if server.line.flag("egress-selector-config-file") or server.pod["spec"].get("hostAliases"):
        raise Skips("the API server has a way of its own to the kubelets")
    kinds = needed(server.setting("kubelet-preferred-address-types"), "its settings are unknown").split(",")
    hosts = [one["address"] for kind in kinds for one in status.get("addresses", ()) if one["type"] == kind]
    if not hosts:
        raise Fails(f"this node has no address of the types {', '.join(kinds)}", patience=0)
    port = status.get("daemonEndpoints", {}).get("kubeletEndpoint", {}).get("Port") or 10250
    names = ("kubelet-certificate-authority", "kubelet-client-key", "kubelet-client-certificate")
    if any(server.setting(name) != "" and not server.file(name) for name in names):
        raise Skips("the API server's files for the kubelets cannot be read")
    try:
        connection = connection_to(_url(hosts[0], port), *map(server.file, names))
    except (ValueError, OSError):
        raise Skips("the API server's files for the kubelets cannot be used") from None
    return connection if server.file(names[0]) else connection.unverified()


def fronts_aggregated_apis(cluster: Cluster) -> str:
    """An aggregated server trusts this ConfigMap. That keeps earlier entries, so a change's flags count too."""
    from manifestctl.components.pem import leads_to

    server = needed(cluster.server, NO_SERVER)
    trusted = cluster.find(f"{SYSTEM}/configmaps/extension-apiserver-authentication").get("data") or {}
    roots = _certificates(trusted.get("requestheader-client-ca-file", "").encode(), "no front proxy is set up")
    if server.setting("proxy-client-cert-file") == "":
        was_set = cluster.before and "aggregated-apis" in cluster.before.rules(CheckResult.PASSED)
        raise (Fails if was_set else Skips)("the API server has no --proxy-client-cert-file")
    chain = _certificates(server.file("proxy-client-cert-file"), "its --proxy-client-cert-file cannot be read")
    names = json.loads(trusted.get("requestheader-allowed-names") or "[]")
    trusts = [(roots, names)]
    if cluster.before and (own := server.file("requestheader-client-ca-file")):
        trusts.append((_certificates(own, "its CA cannot be read"), server.items("requestheader-allowed-names")))
    for roots, names in trusts:
        if not leads_to(chain, roots):
            raise Fails("--proxy-client-cert-file is not signed by the --requestheader-client-ca-file")
        if any(names or ()) and chain[0].common_name not in names:
            raise Fails(f"--proxy-client-cert-file is for {chain[0].common_name}, and not for {' or '.join(names)}")
    return "aggregated servers accept the API server's certificate"


def accepts_signed(cluster: Cluster) -> str:
    """What is issued comes without a chain, so the signer itself has to be trusted."""
    from manifestctl.components.pem import public_half, public_keys

    server, manager = needed(cluster.server, NO_SERVER), needed(cluster.manager, NO_MANAGER)
    key = public_half(manager.file("service-account-private-key-file") or b"")
    files = [server.read(server.mounts.host_path(path)) for path in server.items("service-account-key-file") or ()]
    if key and files and all(files) and not any(key in public_keys(file or b"") for file in files):
        raise Fails("no --service-account-key-file matches the controller-manager's key for tokens", patience=0)
    roots = _certificates(server.file("client-ca-file"), "the API server has no --client-ca-file that can be read")
    for flag in (flag if manager.setting(flag) else "cluster-signing-cert-file" for flag in CLIENT_SIGNERS):
        signer = _certificates(manager.file(flag), "the controller-manager has no signer that can be read")[0]
        if all(root.public_key != signer.public_key for root in roots):
            raise Fails(f"the controller-manager's --{flag} is not in the API server's --client-ca-file", patience=0)
    return "the API server trusts the controller-manager's signers"


def can_join(cluster: Cluster) -> str:
    cluster.find(CLUSTER_INFO)
    if (answer := cluster.ask(ApiRequest(CLUSTER_INFO), cluster.admin.anonymous())).status != 200:
        raise Fails(f"an anonymous request for cluster-info gets {answer.status}")
    server, manager = cluster.server, cluster.manager
    if server and not server.has_unseen_settings and not server.is_on("enable-bootstrap-token-auth"):
        raise Fails("the API server has no --enable-bootstrap-token-auth", patience=0)
    named = manager.items("controllers") if manager and not manager.has_unseen_settings else None
    if named is not None and not {"bootstrapsigner", "bootstrap-signer-controller"} & {*named}:
        raise Fails("the controller-manager's --controllers lacks bootstrapsigner", patience=0)
    return "cluster-info is public, and bootstrap tokens are on"


def _certificates(content: bytes | None, reason: str) -> "list[Certificate]":
    from manifestctl.components.pem import certificates

    return needed(list(filter(None, certificates(content or b""))) or None, reason)


def _url(host: str, port: int) -> str:
    return f"https://{join_address(host, port)}"
