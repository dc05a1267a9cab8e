"""Decides whether a snapshot may replace etcd's data, and has the engine exchange the two."""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from manifestctl.commands.restore.contents import Contents, identity_in, prefix_of
from manifestctl.commands.restore.process import DATA, Job, Unpacked
from manifestctl.components.api_server import ApiServer
from manifestctl.components.etcd import Etcd, size_text
from manifestctl.components.programs import COMPONENTS
from manifestctl.errors import ManifestctlError, UsageError, describe
from manifestctl.findings import Json
from manifestctl.kubelet.leftovers import looks_like_copy
from manifestctl.node.discovery.address import node_address
from manifestctl.node.discovery.kubelet import Kubelet
from manifestctl.node.etcd import SLOWEST_BYTES_PER_SECOND, EtcdClient, EtcdUnavailable, etcd_of_member
from manifestctl.node.files import read_bytes
from manifestctl.node.node import Node
from manifestctl.node.peers import Peers
from manifestctl.node.snapshot_file import BadSnapshot, require_room, verify
from manifestctl.rules.encryption_keys import key_text
from manifestctl.status.checks.catalog import ETCD_RECIPES, IDENTITY_RULE, SECRETS_RULE, WRITE_RULE
from manifestctl.status.checks.model import Baseline, CheckResult, Identity
from manifestctl.status.checks.storage import is_accident
from manifestctl.store.lock import Busy
from manifestctl.store.outcomes import Action
from manifestctl.store.process import timestamp
from manifestctl.store.revisions import History, removed_manifests
from manifestctl.store.state import DisabledManifests
from manifestctl.writing.data import try_lock
from manifestctl.writing.effects import accepted_pod, arrange
from manifestctl.writing.model import (
    DataSwap,
    FileChange,
    Operator,
    Plan,
    Request,
    Result,
    Transaction,
    Workspace,
)
from manifestctl.writing.rehearsal.client import data_directories, rehearse, run_isolated
from manifestctl.writing.rehearsal.model import CheckSetup, Rehearsal, RehearsalLimits, RehearsalSetup, skipped
from manifestctl.writing.rehearsal.step import judged
from manifestctl.writing.safeguards import encryption
from manifestctl.writing.safeguards.base import restart_of, restarts_of
from manifestctl.writing.transaction import require_no_guard, run_request, unwritten

# Both lie in etcd's data directory, which may be a file system of its own.
STAGING, ASIDE = ".manifestctl-restore", "aside-%Y%m%dT%H%M%SZ"
DATABASE = "snap/db"


class Refusal(ManifestctlError):
    """The snapshot must not be restored."""


def restore(workspace: Workspace, name: str, is_alone: bool, operator: Operator) -> Result:
    workspace = workspace.refreshed()
    if not (node := workspace.node):
        raise ManifestctlError(f"there is no etcd to restore: {workspace.site.why_unowned}")
    if os.geteuid() != 0:
        raise ManifestctlError("a restore needs root", "try sudo")
    job = Restore(workspace, node, name, is_alone, operator)
    require_no_guard(workspace, Request(Action.RESTORE, ()))
    try:
        job.require_lone_member()
        job.verify_file()
        with _staging(job.directory) as folder:
            plan = job.plan(folder)
            return run_request(workspace, Request(Action.RESTORE, (), plan=lambda now: job.again(plan, now)), operator)
    except Refusal as error:
        main, nothing = job.changes[0], Transaction(Action.RESTORE, "", ())
        plan = Plan(workspace.path_of(main.name), main._replace(after=main.before), nothing, refusal=str(error))
        return unwritten(workspace, plan._replace(hint=error.hint, rehearsal=job.rehearsal))


@contextmanager
def _staging(directory: Path) -> Iterator[Path]:
    """Gives one restore at a time an empty folder. What is left in it has never been live."""
    folder = directory / STAGING
    directory.mkdir(0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        if not try_lock(directory, stack):
            raise Busy(f"another restore is at work in {directory}; nothing was changed")
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        shutil.rmtree(folder, ignore_errors=True)
        yield folder


def _changes(workspace: Workspace, kubelet: Kubelet) -> tuple[FileChange, ...]:
    """Returns etcd's restart, or its start if it was taken out, and then the restarts of all that caches its data."""
    members = [*restarts_of(workspace, Etcd), *_starts_of_etcd(workspace)]
    others = [one for kind in COMPONENTS.values() if kind is not Etcd and (one := restart_of(workspace, kind))]
    for clients in (others, []):
        if member := Peers(kubelet, [one.effects[0].new for one in (*members, *clients)]).own_member:
            own = next(one for one in members if one.effects[0].new is member.pod)
            return own, *(clients if any(ApiServer.of(one.effects[0].new) for one in clients) else ())
    hint = "a restore needs etcd's manifest, here or in the history; for an external etcd, run it on its node"
    raise ManifestctlError(f"{workspace.site.directory} has no etcd", hint)


def _starts_of_etcd(workspace: Workspace) -> Iterator[FileChange]:
    """Yields the return of each etcd that is disabled or removed."""
    disabled, removed = DisabledManifests(workspace.store).contents(), removed_manifests(workspace.store)
    for name, content in (*disabled.items(), *(one for one in removed.items() if not looks_like_copy(one[0]))):
        if Etcd.of(accepted_pod(workspace, content)) and name not in workspace.files():
            metadata = History(workspace.store, name).last_metadata()
            change = FileChange(name, None, content, enables=name in disabled, metadata=metadata)
            yield from (one for one in arrange(workspace, [change]) if one.starting)


class Restore:
    """Each method raises Refusal where the snapshot must not be restored."""

    def __init__(self, workspace: Workspace, node: Node, name: str, is_alone: bool, operator: Operator) -> None:
        self._workspace, self._node, self._name, self._is_alone = workspace, node, name, is_alone
        self._operator, self._tell, self._waived = operator, operator.tell, list[str]()
        self.changes, self.rehearsal = _changes(workspace, node.kubelet), skipped("the restore did not get that far")
        self._pods: tuple[Json, ...] = tuple(change.effects[0].new for change in self.changes)
        member = Etcd.of(self._pods[0], read_bytes)
        if not (member and member.host_folder("data-dir")):
            raise ManifestctlError("etcd's manifest does not show a directory of the host in which it keeps its data")
        self._member, self.directory = member, Path(os.path.realpath(member.host_folder("data-dir")))
        self._peers = Peers(node.kubelet, self._pods)
        self._server = self._peers.own_server
        self._is_file = not os.path.isdir(name)
        self._snapshot = Path(os.path.realpath(name if self._is_file else f"{name}/member/{DATABASE}"))
        if not self._snapshot.is_file():
            problem = f"is neither a file, nor a directory with member/{DATABASE}"
            raise UsageError(f"{name} {problem if os.path.exists(name) else 'does not exist'}")
        if self._snapshot.is_relative_to(self.directory / "member"):
            raise UsageError(f"{name} is etcd's present data")

    @cached_property
    def _present(self) -> tuple[int, Identity | None, list[tuple[str, ...]]]:
        """The revision, the identity and the members' URLs of the running etcd, as far as it answers."""
        with suppress(EtcdUnavailable), etcd_of_member(self._member, self._server) as etcd:
            return etcd.revision(), identity_in(etcd, self._server), [one.urls for one in etcd.members()]
        return 0, None, []

    def require_lone_member(self, contents: Contents | None = None) -> None:
        """Goes by etcd itself. Where that is down, any sign of another member counts, in the snapshot too."""
        members = self._present[2] or [one.urls for one in self._peers.members]
        count = len(members) or max(len(self._member.initial_members), len(contents.members) if contents else 0)
        if count < 2:
            return
        own = {*self._member.client_urls}
        others = [urls for urls in members or (contents.members if contents else ()) if own.isdisjoint(urls)]
        with ThreadPoolExecutor() as pool:
            running = {
                urls[0]: state
                for urls, state in zip(others, pool.map(self._has_quorum, others), strict=True)
                if state is not None
            }
        if self._is_alone and running:
            raise Refusal(
                f"etcd still runs at {', '.join(running)}, and there would be two clusters",
                f'take the other members out first, as "Restore three nodes" shows: see {ETCD_RECIPES}',
            )
        if any(running.values()):
            raise Refusal(
                f"this is one of {count} etcd members, and the cluster has quorum",
                f'follow "Replace a damaged member", or to go back in time "Restore three nodes": see {ETCD_RECIPES}',
            )
        if not self._is_alone:
            raise Refusal(
                f"this is one of {count} etcd members, and no quorum was seen",
                f'bring the others back, or follow "Restore three nodes", which uses --alone: see {ETCD_RECIPES}',
            )

    def _has_quorum(self, urls: Sequence[str]) -> bool | None:
        """Returns None for a member that does not answer."""
        with suppress(EtcdUnavailable), EtcdClient(urls, etcd_of_member(self._member, self._server).identities) as etcd:
            return bool(etcd.status().leader) and etcd.read_fault() is None
        return None

    def verify_file(self) -> None:
        member, size = self._member, self._snapshot.stat().st_size
        if member.folder("wal-dir") != f"{member.folder('data-dir')}/member/wal":
            raise Refusal(
                "etcd keeps its log apart from its data (--wal-dir), and two places cannot be exchanged in one step",
                "disable etcd, and restore with `etcdutl snapshot restore`, giving it the member's name and URLs",
            )
        self._tell(f"verifying {self._name} ({size_text(size)})")
        try:
            with self._snapshot.open("rb") as file:
                if self._is_file:
                    verify(file)
        except BadSnapshot as error:
            raise Refusal(f"{self._name} {error}", error.hint) from None
        if member.quota and size >= member.quota:
            hint = "raise it first: manifestctl set etcd --flag quota-backend-bytes=BYTES"
            self._object(f"the snapshot is larger than etcd's quota of {size_text(member.quota)}", hint)

    def plan(self, folder: Path) -> Plan:
        unpacked = self._unpack(folder)
        self.require_lone_member(unpacked.contents)
        self._require_same_cluster(unpacked.contents)
        self._require_keys(unpacked.contents)
        if not unpacked.is_bumped:
            hint = "use an etcd from 3.5.10 on, or give --force and restart every kubelet and controller afterwards"
            self._object("the tool in etcd's image would let the revision go back, so clients would miss changes", hint)
        self._rehearse(unpacked)
        staged = folder / DATA / "member"
        aside = self.directory / time.strftime(ASIDE, time.gmtime()) / "member"
        data = DataSwap(self.directory / "member", aside, DATABASE, (staged / DATABASE).stat().st_ino, staged)
        message = self._workspace.options.message or f"from {os.path.abspath(self._name)}"
        transaction = Transaction(Action.RESTORE, message, self.changes).with_data(data)
        main, notices = transaction.changes[0], tuple(self._notices(unpacked, data))
        return Plan(self._workspace.path_of(main.name), main, transaction, notices=notices, rehearsal=self.rehearsal)

    def again(self, plan: Plan, now: Workspace) -> Plan:
        if _changes(now, self._node.kubelet) != self.changes:
            return plan._replace(refusal="a manifest has changed since the snapshot was tried", hint="run it again")
        return plan

    def _unpack(self, folder: Path) -> Unpacked:
        size, kubelet = self._snapshot.stat().st_size, self._node.kubelet
        try:
            require_room(self.directory, size)
            folder.mkdir(0o700)
        except OSError as error:
            hint = "make room; earlier restores keep the data that they replaced in the aside-* folders there"
            raise Refusal(f"it cannot be unpacked in {self.directory}: {describe(error)}", hint) from None
        limits = RehearsalLimits(seconds=60 + size / SLOWEST_BYTES_PER_SECOND, memory=RehearsalLimits().memory + size)
        live = data_directories(self._pods, {})
        setup = RehearsalSetup(kubelet, node_address(kubelet), self._pods[0], (), {}, {}, live, (), limits)
        present = next(path for path in (self.directory / "member", self.directory) if path.exists()).stat()
        owner = present.st_uid, present.st_gid
        job = Job(setup, self._pods, self._snapshot, self._is_file, folder, self._present[0], owner)
        answer: Unpacked | Rehearsal = run_isolated("commands.restore", job, setup, 3, self._tell)
        if isinstance(answer, Rehearsal):
            raise Refusal(f"{self._name} cannot be unpacked: {answer.reason}")
        if not answer.contents.counts["namespace"]:
            self._object(f"the snapshot holds no cluster under {prefix_of(self._server)}", rule=IDENTITY_RULE)
        return answer

    def _require_same_cluster(self, contents: Contents) -> None:
        """The certificate authority tells it even where the present data is gone."""
        from manifestctl.components.pem import certificates

        stored, own = (
            {one.public_key for one in certificates(content or b"") if one}
            for content in (contents.authorities, self._server and self._server.file("client-ca-file"))
        )
        if stored and own and stored.isdisjoint(own):
            hint = "put that cluster's certificate authorities and keys on this node first"
            self._object(
                "it is a snapshot of another cluster: it has another certificate authority", hint, IDENTITY_RULE
            )
        present, earlier = self._present[1], contents.identity
        if present and earlier and present.uid != earlier.uid and not is_accident(present, earlier, time.time()):
            self._object("it is a snapshot of another cluster: kube-system has another uid", rule=IDENTITY_RULE)

    def _require_keys(self, contents: Contents) -> None:
        for cut in contents.unreadable[:1]:
            hint = "add it to the encryption config first; `manifestctl history` of that file may still have it"
            message = f"{cut.objects:,} of its {cut.resource} need {key_text(cut.marker)}, which the API server lacks"
            self._object(message, hint, encryption.RULE)

    def _rehearse(self, unpacked: Unpacked) -> None:
        workspace, server = self._workspace, self._server
        if workspace.options.rehearse is False or not server:
            self.rehearsal = skipped("--no-rehearse" if server else "no API server of this node uses this etcd")
            return
        if not (workspace.options.yes or workspace.options.dry_run or self._operator.can_answer):
            return
        self._tell("rehearsing the API server on a sample of it")
        held, ignore = frozenset([SECRETS_RULE, WRITE_RULE]), frozenset(workspace.policy.ignore)
        checks = CheckSetup(Baseline(), held, ignore, self._pods, unpacked.sample, unpacked.no_sample)
        self.rehearsal = result = judged(rehearse(self._node.kubelet, server.pod, {}, self._pods, checks=checks))
        if result.result is not CheckResult.FAILED:
            self._tell(f"rehearsal {result.result}: {result.reason}")
            return
        hint = (
            "a key of the encryption config may have the old name with another secret"
            if unpacked.contents.secrets
            else ""
        )
        self._object(f"this node's API server does not work on it: {result.reason}", hint)

    def _object(self, reason: str, hint: str = "", rule: str = "") -> None:
        """Refuses, unless the user has waived that."""
        if not (self._workspace.options.force or rule in self._workspace.policy.ignore):
            raise Refusal(reason, "; ".join(filter(None, (hint, rule and f"if it is meant, give --ignore {rule}"))))
        self._waived.append(f"going on although {reason}")

    def _notices(self, unpacked: Unpacked, data: DataSwap) -> Iterator[str]:
        contents = unpacked.contents
        counts = ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in contents.counts.items())
        yield f"{self._name} holds {contents.keys:,} objects: {counts}"
        hours = (time.time() - contents.last_write) / 3600
        age = f"{hours / 24:.0f} days" if hours > 48 else f"{hours:.1f} hours" if hours > 2 else f"{hours * 60:.0f} min"
        since = f"{timestamp(contents.last_write)}, {age} ago," if contents.last_write else "the snapshot"
        yield f"every write since {since} is lost, and the kubelets delete the pods that are newer"
        yield f"the present data is set aside in {data.aside.parent}; the API is away for about 10 s"
        if unpacked.had_alarm:
            yield "the snapshot was taken under a NOSPACE alarm, which is disarmed"
        if self._is_alone:
            yield f"this member starts a new cluster; have the others join it afterwards, as {ETCD_RECIPES} shows"
        if not self._server:
            yield "restart every API server that uses this etcd afterwards, and its controller-manager and scheduler"
        yield from self._waived
