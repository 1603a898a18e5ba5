"""A pod template, as a role."""

from msgspec.structs import asdict, replace

from gangline.formats import fields as f
from gangline.formats.manifests.draft import Draft, Pod
from gangline.formats.manifests.parts import Part, Reason, one_of, seconds
from gangline.formats.manifests.placement import take_placement
from gangline.formats.manifests.resources import asks_for_devices, take_resources
from gangline.formats.manifests.variables import take_variables
from gangline.formats.manifests.volumes import Volumes
from gangline.formats.values import whole
from gangline.model import limits
from gangline.model.jobs import Role
from gangline.model.programs import Container, Program
from gangline.model.shapes import Shape

# What the API server adds to an object that was saved with `kubectl get -o yaml`.
SERVER_FIELDS = (
    *("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"),
    "ownerReferences",
)
_RENDEZVOUS_PORTS = ("ascendjob-port", "pytorchjob-port", "tfjob-port", "jaxjob-port")
_DNS_POLICIES = ("Default", "ClusterFirst", "ClusterFirstWithHostNet")
_restart_policy = one_of("Never", "OnFailure", "Always")
_port = whole(1, 65_535)


def add_pod(
    draft: Draft,
    name: str,
    replicas: int,
    owner: Part,
    *,
    restart_policy: str,
    container_name: str = "",
) -> Pod | None:
    """`owner` holds the template. `restart_policy` is for a template that gives none."""
    if len(draft.pods) > limits.ROLES_PER_JOB:
        return None
    template = owner if owner is draft.top else owner.part("template", Reason.REPLICA_SPEC)
    metadata, spec = template.part("metadata"), template.part("spec", Reason.REPLICA_SPEC)
    if (container := _main_container(spec, container_name)) is None:
        draft.is_incomplete = True
        return None
    if not replicas:
        owner.note("replicas", "is 0, so the role is left out")
        owner.forget("template")
        return None
    policy = spec.take("restartPolicy", _restart_policy, restart_policy)
    pod = Pod(Role(name, Program([]), replicas), owner, metadata, spec, container, policy)
    draft.pods.append(pod)
    metadata.skip("name", *SERVER_FIELDS)
    _take_program(draft, pod)
    take_variables(draft, pod)
    # Kubernetes always expands, but saying so only where it matters keeps the job plain.
    pod.set_program(expand=any("$(" in text or "$$" in text for text in pod.texts))
    take_resources(pod)
    take_placement(draft, pod)
    _take_pod_settings(draft, pod)
    return pod


def finish_pod(pod: Pod) -> None:
    """Once its size, and whether it is a service, are settled."""
    ports = _held_ports(pod)
    first, *others = (replace(rules, ports=ports) for rules in pod.rules)
    size = {key: getattr(pod.role, key) for key in asdict(Shape()) if key != "rules"}
    pod.set(rules=first, alternatives=[Shape(**size, rules=rules) for rules in others])


def _main_container(spec: Part, wanted: str) -> Part | None:
    containers = spec.parts("containers", Reason.CONTAINER)
    if not containers:
        spec.refuse("containers", "the role has no containers")
        return None
    if wanted:
        main = next((each for each in containers if each.word("name") == wanted), None)
    else:
        main = next(filter(asks_for_devices, containers), containers[0])
    if main is None:
        spec.refuse("containers", f"none is named {wanted}", Reason.CONTAINER)
        main = containers[0]  # so that its other problems are listed too
    for each in containers:
        if each is not main:
            each.note("", f"{each.word('name')[:60]} is not run; a replica is one container")
    spec.note_if_given("initContainers", "are not run; put their work before the command")
    return main


def _take_program(draft: Draft, pod: Pod) -> None:
    given = pod.container
    given.skip("name", "terminationMessagePath", "terminationMessagePolicy")
    given.expect("imagePullPolicy", "IfNotPresent", otherwise="an image is pulled if it is missing")
    command, arguments = given.take("command", _texts, []), given.take("args", _texts, [])
    volumes = Volumes(draft, pod)
    container = Container(
        given.need("image") or "unknown",
        volumes.mounts,
        not command,
        volumes.shm_mib,
        volumes.files,
    )
    workdir = given.word("workingDir")
    pod.set(program=Program(command + arguments, workdir, container=container))


def _texts(value: object) -> list[str]:
    return ["" if item is None else f.text(item) for item in f.items(value)]


def _take_pod_settings(draft: Draft, pod: Pod) -> None:
    spec = pod.spec
    spec.skip("schedulerName", "hostNetwork")
    spec.expect("automountServiceAccountToken", "false", otherwise="there is no Kubernetes API")
    spec.expect("dnsPolicy", *_DNS_POLICIES, otherwise="names resolve as on the node")
    spec.note_if_given("imagePullSecrets", "images are pulled with the node's own login")
    graces = [each.spec.take("terminationGracePeriodSeconds", seconds, None) for each in draft.pods]
    if given := [grace for grace in graces if grace is not None]:
        draft.set(grace_ms=max(given))
        if len(set(given)) > 1:
            spec.note("terminationGracePeriodSeconds", "the longest holds for every role")


def uses_host_network(pod: Pod) -> bool:
    return pod.spec.take("hostNetwork", f.flag, False)


def _held_ports(pod: Pod) -> list[int]:
    """Every replica is on its node's network, so a port that is listened on must be held."""
    held = []
    for port in pod.container.parts("ports"):
        inside, outside = port.take("containerPort", _port, 0), port.take("hostPort", _port, 0)
        port.skip("protocol")
        if port.word("name") in _RENDEZVOUS_PORTS:
            port.note("", "is not used; each attempt is given a free port, in its variables")
        elif inside and (outside or uses_host_network(pod) or pod.role.keep_running):
            held.append(inside)
            if outside not in (0, inside):
                port.note("hostPort", "is not mapped; the containerPort is on the node itself")
            elif not (outside or uses_host_network(pod)):
                port.note("containerPort", "is a port of the node, so replicas get a node each")
        else:
            port.note("containerPort", "is a port of the node, which replicas there must share")
    return list(dict.fromkeys(held))
