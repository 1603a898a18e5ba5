"""The topics that other programs read or write, and the messages that each carries."""

from typing import Any, get_args

from gangline.model import housekeeping
from gangline.model.commands import Command, GangChunk
from gangline.model.faults import FaultEvent
from gangline.model.journal import JournalRecord
from gangline.model.nodes import Heartbeat, MonitorGap, NodeReport, Tick
from gangline.model.requests import AdminRequest, JobRequest
from gangline.wire.topics import Topic

PUBLIC: dict[Topic, tuple[Any, ...]] = {
    Topic.HEARTBEATS: (Heartbeat, Tick),
    Topic.FAULTS: (FaultEvent, Tick),
    Topic.NODE_CHANGES: (NodeReport, MonitorGap),
    Topic.JOBS: get_args(JobRequest),
    Topic.ADMIN: get_args(AdminRequest),
    Topic.JOURNAL: (JournalRecord,),
    Topic.COMMANDS: (Command,),
    Topic.GANGS: (GangChunk,),
    Topic.LOG_REQUESTS: (housekeeping.LogRequest,),
    Topic.DEAD_LETTERS: (housekeeping.DeadLetter,),
}
