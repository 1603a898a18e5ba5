"""The rules for a job spec, whichever way it arrives."""

from gangline.model.validation.jobs import FRAMEWORKS, SIGNALS, spec_problems
from gangline.model.validation.problems import Problem, name_problems, size_problems

__all__ = ["FRAMEWORKS", "SIGNALS", "Problem", "name_problems", "size_problems", "spec_problems"]
