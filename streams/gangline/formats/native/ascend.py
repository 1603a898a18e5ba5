"""The key `ascend`: what a job expects of MindCluster."""

from gangline.formats import fields as f
from gangline.model.rendezvous import Ascend, Inference
from gangline.model.units import parse_whole


def take_ascend(fields: f.Fields) -> Ascend | None:
    """`true` stands for all the defaults."""
    document = fields.take("ascend", _settings, None)
    if document is None:
        return None
    given, default = fields.within("ascend", document), Ascend()
    ascend = Ascend(
        given.take("variables", f.flag, default.variables),
        given.take("rank_table", f.word, None),
        given.take("rank_table_folder", f.word, default.rank_table_folder),
        given.take("sp_block", parse_whole, None),
        given.take("soft_super_pods", f.flag, default.soft_super_pods),
        given.take("recover", f.words, default.recover),
        given.take("pod_rescheduling", f.flag, default.pod_rescheduling),
        given.take("hot_switch", f.flag, default.hot_switch),
        given.take("host_network", f.words, default.host_network),
        given.take("device_name", f.word, default.device_name),
        _take_inference(given),
    )
    given.finish()
    return ascend


def _take_inference(fields: f.Fields) -> Inference | None:
    if (document := fields.take("inference", f.mapping, None)) is None:
        return None
    given = fields.within("inference", document)
    inference = Inference(given.need("task", f.word, "x"), given.need("app", f.word, "x"))
    given.finish()
    return inference


def _settings(value: object) -> object:
    if isinstance(value, (dict, list)):
        return f.mapping(value)
    return {} if f.flag(value) else None
