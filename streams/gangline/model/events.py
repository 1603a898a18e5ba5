"""What the core decided. Folding these, in order, rebuilds its state."""

from enum import StrEnum
from typing import Annotated

from gangline.model.access import Grant
from gangline.model.base import Value, Variant
from gangline.model.commands import Repair
from gangline.model.faults import FaultTally, Verdict
from gangline.model.jobs import Cause, JobSpec, Outcome
from gangline.model.nodes import Registration
from gangline.model.policy import Policy
from gangline.model.requests import Service
from gangline.model.reservation_events import AboutReservations


class JobEvent(Variant, frozen=True):
    job: Annotated[str, "The job's id."]


class NodeEvent(Variant, frozen=True):
    node: Annotated[str, "The node's name."]


class Membership(Value, frozen=True):
    """A job's place in an array."""

    array: Annotated[str, "The array's id."]
    index: Annotated[int, "The member's GANGLINE_INDEX."]


class JobSubmitted(JobEvent, frozen=True):
    """A job was accepted. It joins its queue unless it is held, waits for others or is an array."""

    user: Annotated[str, "Who submitted it."]
    spec: Annotated[JobSpec, "What it asks for."]
    membership: Annotated[Membership | None, "If an array submitted it."] = None


class JobUpdated(JobEvent, frozen=True):
    """These parts of its spec are now so."""

    time_limit_ms: Annotated[int | None, "Its time limit."]
    priority: Annotated[int, "Its priority."]
    queue: Annotated[str, "Its queue."]
    held: Annotated[bool, "Whether it is kept from starting."]


class DependencyMet(JobEvent, frozen=True):
    """A job that it waited for has ended as it should."""

    awaited: Annotated[str, "That job's id."]


class TurnCame(JobEvent, frozen=True):
    """Its scaling rule lets it join its queue."""


class FailuresRequeued(JobEvent, frozen=True):
    """An array is to submit its failed members again."""


class JobRejected(JobEvent, frozen=True):
    """A submission broke the rules, and never joined a queue."""

    user: Annotated[str, "Who submitted it."]
    name: Annotated[str, "The name that it gave."]
    reason: Annotated[str, "Every problem found."]


class Allotment(Value, frozen=True):
    """Replicas of one role on one node."""

    node: Annotated[str, "The node's name."]
    role: Annotated[int, "Index into the job's roles."]
    ranks: Annotated[list[int], "One for each replica."]
    devices: Annotated[list[int], "Shared out equally among the ranks, in order."]
    shape: Annotated[int, "0 for the role's own shape; its alternatives count from 1."] = 0
    share: Annotated[int, "Thousandths of each device."] = 1000

    def devices_by_rank(self) -> dict[int, list[int]]:
        each = len(self.devices) // len(self.ranks)
        return {rank: self.devices[n * each : (n + 1) * each] for n, rank in enumerate(self.ranks)}


class GangPlaced(JobEvent, frozen=True):
    """An attempt began. Ranks that no allotment names are survivors of the one before."""

    port: Annotated[int, "The port for rank 0."]
    allotments: Annotated[list[Allotment], "Where the new replicas go."]
    ports: Annotated[int, "How many ports it has, from `port` on."] = 2


class NodesClaimed(JobEvent, frozen=True):
    """Jobs were preempted for this one, and the nodes are kept for it. With none, that is over."""

    nodes: Annotated[list[str], "Their names."]
    victims: Annotated[list[str], "The jobs whose attempts must end first."]
    amounts: Annotated[dict[str, int], "What it is to hold, which is kept under its limits."] = {}


class GangPublished(JobEvent, frozen=True):
    """A large gang's members were written to `gangs`."""

    offset: Annotated[int, "Offset of the first chunk."]


class Failure(Value, frozen=True):
    """A replica's own exit with an error."""

    rank: Annotated[int, "Its rank."]
    exit_code: Annotated[int, "Its status."]
    at: Annotated[int, "When, by its node's clock; 0 if that is unknown."]


class AttemptBlamed(JobEvent, frozen=True):
    """The attempt cannot go on. `error` is provisional, and a later event may replace it."""

    cause: Annotated[Cause, "Why."]
    detail: Annotated[str, "The same in words."]
    culprit: Annotated[str | None, "For an error, the node of the replica that failed first."] = (
        None
    )
    failure: Annotated[Failure | None, "And how that one exited, if it did."] = None


class AttemptPaused(JobEvent, frozen=True):
    """Its replicas are to keep their places, and start again there once their devices are fit."""

    node: Annotated[str, "Where the trouble is."]
    until: Annotated[int, "When it gives up waiting."]


class SparesChanged(JobEvent, frozen=True):
    """These nodes are kept for the job's recovery."""

    nodes: Annotated[list[str], "Their names."]


class RetryRefunded(JobEvent, frozen=True):
    """A node turned out to be the cause of one of its errors."""


class StopOrdered(JobEvent, frozen=True):
    """Replicas were told to stop, with the job's grace period."""

    ranks: Annotated[list[int] | None, "Which; null for all that are alive."]
    warn: Annotated[bool, "Whether they are first signalled to checkpoint."] = False


class BlameWindowOpened(JobEvent, frozen=True):
    """The failed replicas have stopped, and a fault may yet explain their error."""

    until: Annotated[int, "When the blame becomes final."]


class AttemptEnded(JobEvent, frozen=True):
    """The attempt's cause is final, and what its ended replicas held is free."""

    cause: Annotated[Cause, "Why it ended."]
    paused_on: Annotated[str | None, "The node that it had been waiting for, if any."] = None


class AttemptReopened(JobEvent, frozen=True):
    """A survivor of the last attempt was hit before the next could begin."""


class JobRequeued(JobEvent, frozen=True):
    """The job waits for another attempt."""

    retries_used: Annotated[int, "Retries spent so far."]
    not_before: Annotated[int | None, "The end of its back-off; null to go at once."]


class JobEnding(JobEvent, frozen=True):
    """The job will end as soon as its replicas have."""

    outcome: Annotated[Outcome, "How."]
    reason: Annotated[str | None, "Why, unless it succeeded."]


class JobEnded(JobEvent, frozen=True):
    """The job holds nothing and leaves the core's state."""


class NodeRegistered(NodeEvent, frozen=True):
    """A node joined, rebooted or changed its capacity."""

    boot_id: Annotated[str, "Its boot id."]
    registration: Annotated[Registration, "What it offers."]


class NodeHeard(NodeEvent, frozen=True):
    """A report was applied, so any older one is stale."""

    epoch: Annotated[int, "The report's epoch."]
    counter: Annotated[int, "The report's counter."]


class Presence(StrEnum):
    """Whether a node is heard from. A `silent` one keeps its work but gets no more."""

    ALIVE = "alive"
    SILENT = "silent"
    LOST = "lost"
    LEFT = "left"


class PresenceChanged(NodeEvent, frozen=True):
    """A node went quiet, was given up, said goodbye or came back."""

    presence: Annotated[Presence, "What it is now."]


class HealthChanged(NodeEvent, frozen=True):
    """A node changed its own verdict on itself."""

    unhealthy: Annotated[str | None, "Why it is unfit; null if it is fit."]


class ServiceChanged(NodeEvent, frozen=True):
    """An operator changed what a node may do, or its drain deadline passed."""

    service: Annotated[Service, "What it may do."]
    reason: Annotated[str, "The operator's words."]
    evict_at: Annotated[int | None, "When its jobs will be moved; null if that is not pending."]


class FaultChanged(NodeEvent, frozen=True):
    """A fault occurred or was cleared."""

    tally: Annotated[FaultTally, "Its counts and times."]
    verdict: Annotated[Verdict, "What follows from them."]


class FaultForgotten(NodeEvent, frozen=True):
    """The monitor dropped a cleared fault to make room for another."""

    key: Annotated[str, "Device index and code, joined by a slash."]


class ReplicasSeen(NodeEvent, frozen=True):
    """The node reported that it holds these launches."""

    launches: Annotated[list[str], "Launch ids."]
    running: Annotated[bool, "True if they run, false if they are still starting."]


class ReplicaEnded(NodeEvent, frozen=True):
    """A replica is gone from its node, which is told to forget it."""

    launch: Annotated[str, "The launch id."]
    exit_code: Annotated[int | None, "Its status; null if it vanished or was aborted."]


class ReplicasAbandoned(NodeEvent, frozen=True):
    """Their jobs go on without them; they are to be killed, and hold their devices until then."""

    launches: Annotated[list[str], "Launch ids."]


class StrayFound(NodeEvent, frozen=True):
    """The node runs something that it should not. It is killed, and holds its devices till then."""

    launch: Annotated[str, "The launch id."]
    devices: Annotated[list[int], "What it holds."]


class ExitsAcknowledged(NodeEvent, frozen=True):
    """The node still reports ended launches that nothing is waiting for."""

    launches: Annotated[list[str], "Launch ids to forget."]


class ResyncOrdered(NodeEvent, frozen=True):
    """The node is sent everything that it should be running."""

    session: Annotated[str, "The session that this answers."]
    last_command: Annotated[int, "The last command that the node had applied."]


class RepairState(Value, frozen=True):
    """A repair under way. Nothing new is placed on what it concerns."""

    order: Annotated[Repair, "What is to be done."]
    ordered: Annotated[bool, "Whether the node has been told; until then it is being cleared."]
    deadline: Annotated[int, "When the present wait ends."]
    by_hand: Annotated[bool, "Whether an operator asked for it."]
    on_probation: Annotated[bool, "Whether it is done, and the node is only being watched."] = False


class RepairChanged(NodeEvent, frozen=True):
    """A repair was begun, ordered or called off."""

    repair: Annotated[RepairState | None, "As it stands."]


class RepairDeferred(NodeEvent, frozen=True):
    """A repair that is called for cannot begin yet, or no longer waits."""

    held_back_since: Annotated[int | None, "From when the cap on repairs has held it back."]
    until: Annotated[int | None, "When a delay ends."]


class RepairEnded(NodeEvent, frozen=True):
    """It counts towards the node's caps, however it went."""

    error: Annotated[str | None, "Why it failed; null if it did not."]


class NodeIsolated(NodeEvent, frozen=True):
    """The node takes no work until a person releases it."""

    reason: Annotated[str, "Why."]


class NodeReleased(NodeEvent, frozen=True):
    """An operator wiped the counts of a device or of the whole node."""

    device: Annotated[int | None, "Its index; null for the whole node."]


class NodeNoted(NodeEvent, frozen=True):
    """A line of the node's history."""

    text: Annotated[str, "For people."]
    is_loss: Annotated[bool, "Whether it counts as the node dropping out."] = False


class RiskChanged(NodeEvent, frozen=True):
    """The node's risk score, which fades from now on."""

    score: Annotated[float, "1 for one fault."]


class AccusersChanged(NodeEvent, frozen=True):
    """The evidence that jobs fail because of this node."""

    jobs: Annotated[list[str], "Those that have failed here and nowhere else."]
    proofs: Annotated[int, "How many went on to succeed elsewhere."]


class ShutDownOrdered(NodeEvent, frozen=True):
    """The node's agent is told to exit."""

    reason: Annotated[str, "Why."]
    session: Annotated[str, "The session that this answers; empty if it answers none."]


class RequestAnswered(Variant, frozen=True):
    """A request was carried out or refused."""

    request: Annotated[str, "The request's id."]
    job: Annotated[str | None, "The job that it made or named."]
    refusal: Annotated[str | None, "Why it was refused; null if it was carried out."]


class InputIgnored(Variant, frozen=True):
    """A request was a repeat, or an input went to `dead-letters`."""

    reason: Annotated[str, "Which, and why."]


class PolicyChanged(Variant, frozen=True):
    """A new policy holds from here on."""

    policy: Annotated[Policy, "The policy, whole."]


class TokenChanged(Variant, frozen=True):
    """A token was issued or revoked."""

    id: Annotated[str, "The token's id."]
    grant: Annotated[Grant | None, "What it allows; null once it is revoked."]


class OutageChanged(Variant, frozen=True):
    """So many nodes went silent at once that none is given up, or that is over."""

    suspected: Annotated[bool, "Whether it holds now."]
    as_of: Annotated[int, "Broker time; silence before the end of an outage does not count."]


class GapNoticed(Variant, frozen=True):
    """Part of the control plane was away. No node is blamed for that time."""

    part: Annotated[str, "`monitor` or `decider`."]
    start: Annotated[int, "When it was last known to work."]
    end: Annotated[int, "When it worked again."]


class PoolRestored(Variant, frozen=True):
    """Its journal was put back from a copy, and no id of the lost time is to be used again."""

    skip: Annotated[int, "So many job ids, and reservation ids, are left out."]
    era: Annotated[int, "Part of every launch id from now on."]


class WakeUpSet(Variant, frozen=True):
    """Time alone may let a waiting job start, so the queue is to be looked at again."""

    at: Annotated[int | None, "When; null once that has been done."]


class CommandsIssued(Variant, frozen=True):
    """Each of these nodes got one command from this step."""

    nodes: Annotated[list[str], "Their names."]


Event = (
    JobSubmitted
    | JobUpdated
    | DependencyMet
    | TurnCame
    | FailuresRequeued
    | JobRejected
    | GangPlaced
    | NodesClaimed
    | GangPublished
    | AttemptBlamed
    | AttemptPaused
    | SparesChanged
    | RetryRefunded
    | StopOrdered
    | BlameWindowOpened
    | AttemptEnded
    | AttemptReopened
    | JobRequeued
    | JobEnding
    | JobEnded
    | NodeRegistered
    | NodeHeard
    | PresenceChanged
    | HealthChanged
    | ServiceChanged
    | FaultChanged
    | FaultForgotten
    | ReplicasSeen
    | ReplicaEnded
    | ReplicasAbandoned
    | StrayFound
    | ExitsAcknowledged
    | ResyncOrdered
    | RepairChanged
    | RepairDeferred
    | RepairEnded
    | NodeIsolated
    | NodeReleased
    | NodeNoted
    | RiskChanged
    | AccusersChanged
    | ShutDownOrdered
    | RequestAnswered
    | InputIgnored
    | PolicyChanged
    | TokenChanged
    | OutageChanged
    | GapNoticed
    | WakeUpSet
    | AboutReservations
    | CommandsIssued
    | PoolRestored
)
