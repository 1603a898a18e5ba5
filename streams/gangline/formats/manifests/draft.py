"""A job while its manifest is being read."""

from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from gangline.formats.manifests.companions import Companions
from gangline.formats.manifests.parts import Part
from gangline.model.jobs import JobSpec, Role
from gangline.model.shapes import Rules

ASCEND = "huawei.com/"
ASCEND_910 = f"{ASCEND}Ascend910"


@dataclass
class Pod:
    """One role, and the parts of the manifest that it comes from."""

    role: Role
    owner: Part  # holds `replicas` and `template`
    metadata: Part
    spec: Part
    container: Part
    restart_policy: str
    device_resource: str = ""
    device_field: str = ""
    rank_table_folder: str | None = None
    # A node must meet any one of these.
    rules: list[Rules] = field(default_factory=list)

    @property
    def uses_ascend(self) -> bool:
        return self.device_resource.startswith(ASCEND)

    @property
    def texts(self) -> list[str]:
        return [*self.role.program.command, *self.role.program.env.values()]

    def set(self, **changes: Any) -> None:
        self.role = replace(self.role, **changes)

    def set_program(self, **changes: Any) -> None:
        self.set(program=replace(self.role.program, **changes))

    def add_variables(self, env: dict[str, str], aliases: dict[str, str]) -> None:
        """The manifest's own come first."""
        program = self.role.program
        own = {*program.env, *program.aliases, *program.secrets}
        self.set_program(
            env=program.env | {name: env[name] for name in env if name not in own},
            aliases=program.aliases | {name: aliases[name] for name in aliases if name not in own},
        )


@dataclass
class Draft:
    """`job` has no roles until the end."""

    top: Part
    job: JobSpec
    namespace: str
    companions: Companions
    pods: list[Pod] = field(default_factory=list)
    # Whether a label on the pod template wins over the same one on the object.
    templates_win: bool = False
    # A role could not be read, so sums over the roles would only mislead.
    is_incomplete: bool = False

    @property
    def metadata(self) -> Part:
        return self.top.part("metadata")

    @property
    def spec(self) -> Part:
        return self.top.part("spec")

    @property
    def replicas(self) -> int:
        return sum(pod.role.replicas for pod in self.pods)

    def set(self, **changes: Any) -> None:
        self.job = replace(self.job, **changes)

    def find(self, kind: str, name: str) -> Part | None:
        return self.companions.find(kind, name, self.namespace, self.top.findings)

    def tagged(self, key: str) -> Part:
        """The labels or annotations that decide `key`. Any that disagree are left unread."""
        templates = [pod.metadata for pod in self.pods]
        owners = [*templates, self.metadata] if self.templates_win else [self.metadata, *templates]
        tags = [owner.part(kind) for owner in owners for kind in ("labels", "annotations")]
        first = next((each for each in tags if each.has(key)), self.metadata.part("labels"))
        for each in tags:
            if each.given.get(key) == first.given.get(key):
                each.skip(key)
        return first

    def tag(self, key: str) -> str:
        return self.tagged(key).word(key)
