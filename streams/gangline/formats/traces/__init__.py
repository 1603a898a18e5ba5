"""Readers of the workload traces that the simulator plays. docs/traces.md describes them."""

from gangline.formats.traces.options import TraceOptions
from gangline.formats.traces.reading import FORMATS, read_trace
from gangline.formats.traces.recognition import recognise

__all__ = ["FORMATS", "TraceOptions", "read_trace", "recognise"]
