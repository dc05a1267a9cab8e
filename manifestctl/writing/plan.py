"""Turns a request into a plan, and writes nothing."""

from manifestctl.node.logs.journal import has_heard
from manifestctl.store.disabled import DisabledManifests
from manifestctl.store.managed_file import ManagedFile
from manifestctl.store.outcomes import Action
from manifestctl.store.revisions import History, digest
from manifestctl.writing.effects import arrange, with_readers
from manifestctl.writing.model import FileChange, FileRequest, Plan, Request, Transaction, Workspace
from manifestctl.writing.notices import notices
from manifestctl.writing.quorum import review_quorum
from manifestctl.writing.review import review


def make_plan(workspace: Workspace, request: Request) -> Plan:
    requested = [_change(workspace, request, file) for file in request.files]
    changes = arrange(workspace, with_readers(workspace, requested))
    transaction = Transaction(request.action, workspace.options.message or request.note, changes)
    main = next((change for change in changes if change.name == requested[0].name), requested[0])
    findings, blockers, refusal = review(workspace, request, requested, transaction)
    about_quorum: list[str] = []
    if not refusal:
        refusal, about_quorum = review_quorum(workspace, transaction)
    plan = Plan(workspace.path_of(main.name), main, transaction, findings, blockers, refusal)
    if not refusal:
        plan = plan._replace(
            notices=(*request.notices, *about_quorum, *notices(workspace, transaction, request.goes_back))
        )
    return plan._replace(successor=_successor(workspace, main))


def idle_plan(workspace: Workspace, name: str, action: Action) -> Plan:
    """Returns the plan of a request that ends before it is checked, such as an edit that was cancelled."""
    content = ManagedFile(workspace.store, name).read()
    return Plan(workspace.path_of(name), FileChange(name, content, content), Transaction(action, "", ()))


def is_stalled(workspace: Workspace, name: str, content: bytes | None) -> bool:
    """Whether the kubelet has yet to try the last change, so that repeating that command should see it through."""
    latest, site = History(workspace.store, name).latest(), workspace.site
    is_untried = latest and latest.stalled and latest.sha256 == digest(content)
    return bool(is_untried and site.owner and site.is_live and not has_heard(site.owner))


def _change(workspace: Workspace, request: Request, file: FileRequest) -> FileChange:
    before = ManagedFile(workspace.store, file.name).read()
    after = file.rewrite(before)
    may_resume = before == after and (workspace.options.restart_kubelet or request.goes_back)
    restarts = file.restart or (may_resume and is_stalled(workspace, file.name, before))
    return FileChange(
        file.name,
        before,
        after,
        restarts=restarts,
        disables=file.disable,
        enables=after is not None and DisabledManifests(workspace.store).content(file.name) == after,
        metadata=file.metadata if before is None else None,
    )


def _successor(workspace: Workspace, change: FileChange) -> tuple[str, bytes] | None:
    if change.after is not None or not (effect := change.starting):
        return None
    return workspace.path_of(effect.file), ManagedFile(workspace.store, effect.file).read() or b""
