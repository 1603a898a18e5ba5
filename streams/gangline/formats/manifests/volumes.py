"""A pod's volumes, as what its container sees of the node."""

import posixpath

from gangline.formats import fields as f
from gangline.formats.manifests.draft import Draft, Pod
from gangline.formats.manifests.parts import Part
from gangline.formats.manifests.resources import mebibytes, quantity
from gangline.formats.manifests.variables import config_map
from gangline.model.programs import Mount

CLAIMS_FOLDER = "/mnt/volumes"
_RANK_TABLE_MAP = "rings-config-"
# MindCluster's own components write these, and the job only reads them.
_SIGNAL_MAPS = ("reset-config-", "fault-config-")
_SIGNAL_FOLDER = "/user/restore/reset"
# Stock manifests mount the paths of every version of the driver, and no node has them all.
_DRIVER_PATHS = ("/usr/local/Ascend/", "/var/log/npu/", "/etc/localtime")
_NOT_MOUNTED = {
    "secret": "is not mounted; secrets reach a replica as variables, by secretKeyRef",
    "projected": "is not mounted",
    "downwardAPI": "is not mounted",
}


def _is_signal_folder(kind: str, source: Part) -> bool:
    return kind == "hostPath" and source.word("path").startswith(_SIGNAL_FOLDER)


class Volumes:
    """What the container's `volumeMounts` come to."""

    def __init__(self, draft: Draft, pod: Pod) -> None:
        self._draft, self._pod = draft, pod
        self.mounts: list[Mount] = []
        self.files: dict[str, str] = {}
        self.shm_mib: int | None = None
        volumes = {volume.need("name"): volume for volume in pod.spec.parts("volumes")}
        unused = dict(volumes)
        for mount in pod.container.parts("volumeMounts"):
            name, target = mount.need("name"), mount.need("mountPath")
            mount.expect("mountPropagation", "None", otherwise="is not honoured")
            if mount.has("subPathExpr"):
                mount.refuse("subPathExpr", "cannot be honoured; use subPath")
            if name in volumes:
                unused.pop(name, None)
                self._add(volumes[name], mount, posixpath.normpath(posixpath.join("/", target)))
            elif name:
                mount.refuse("name", f"the pod has no volume named {name[:100]}")
        for name, volume in unused.items():
            volume.note("", "is not mounted by the container that runs")
            if name == "ranktable" and pod.rank_table_folder is None:
                pod.rank_table_folder = ""

    def _add(self, volume: Part, mount: Part, target: str) -> None:
        kind = next((key for key in volume.given if key != "name"), "emptyDir")
        source, within = volume.part(kind), mount.word("subPath")
        read_only = mount.take("readOnly", f.flag, False) | source.take("readOnly", f.flag, False)
        map_name = source.word("name") if kind == "configMap" else ""
        if within.startswith("/") or ".." in within.split("/"):
            mount.refuse("subPath", "must stay within the volume")
        elif volume.word("name") == "ranktable" or map_name.startswith(_RANK_TABLE_MAP):
            self._draft.find("ConfigMap", map_name)
            source.skip()
            is_file = within.endswith("hccl.json")
            self._pod.rank_table_folder = posixpath.dirname(target) if is_file else target
        elif map_name.startswith(_SIGNAL_MAPS) or _is_signal_folder(kind, source):
            self._draft.find("ConfigMap", map_name)
            source.note("", "is not mounted; Gangline stops and restarts the replicas itself")
        elif kind == "configMap":
            self._add_files(source, target, within)
        elif kind == "emptyDir":
            self._add_empty(source, target)
        elif kind in _NOT_MOUNTED:
            source.note("", _NOT_MOUNTED[kind])
        elif path := self._host_path(kind, source):
            path = posixpath.normpath(f"{path}/{within}")
            optional = path.startswith(_DRIVER_PATHS) and not source.has("type")
            self.mounts.append(Mount(path, target, read_only, optional))

    def _add_empty(self, source: Part, target: str) -> None:
        if target == "/dev/shm":
            source.skip("medium")
            if size := source.take("sizeLimit", quantity, None):
                self.shm_mib = mebibytes(size)
        else:
            self.mounts.append(Mount("", target))

    def _add_files(self, source: Part, target: str, within: str) -> None:
        source.skip("defaultMode")  # they may all be read and run
        if (data := config_map(self._draft, source)) is None:
            source.skip()
            return
        paths = {item.need("path"): item.need("key") for item in source.parts("items")}
        paths = paths or {key: key for key in data}
        if missing := [key for key in paths.values() if key not in data]:
            source.refuse("items", f"the ConfigMap has no {missing[0][:100]}")
        elif not within:
            self.files |= {f"{target}/{path}": data[key] for path, key in paths.items()}
        elif within in paths:
            self.files[target] = data[paths[within]]
        else:
            source.refuse("", f"has no file {within[:100]}, which a subPath names")

    def _host_path(self, kind: str, source: Part) -> str:
        if kind == "persistentVolumeClaim":
            return self._claimed(source)
        if kind not in ("hostPath", "local", "nfs"):
            source.refuse("", "cannot be mounted; mount it on the nodes, and use hostPath")
            return ""
        if (path := source.need("path")) and not path.startswith("/"):
            source.refuse("path", "must be an absolute path")
            return ""
        if kind == "nfs":
            source.note("server", "is not mounted from; each node must have the share at that path")
        elif source.word("type").endswith("OrCreate"):
            source.note("type", "the path must be there already")
        return path.replace("//", "/")

    def _claimed(self, source: Part) -> str:
        name = source.need("claimName")
        claim = self._draft.find("PersistentVolumeClaim", name)
        bound = claim and self._draft.find(
            "PersistentVolume", claim.part("spec").word("volumeName")
        )
        for kind in ("hostPath", "local", "nfs"):
            if bound and bound.part("spec").has(kind):
                return self._host_path(kind, bound.part("spec").part(kind))
        if "/" in name or name.startswith("."):
            source.refuse("claimName", "is not a name")
        path = f"{CLAIMS_FOLDER}/{name}"
        source.note("claimName", f"stands for {path[:200]}, which each node must have")
        return path
