"""Kubernetes controllers as durable Temporal workflows.

These names, with `perdure.apis.builtin` for kinds and `perdure.testing` for tests, are all that a controller needs.
"""

from perdure.apis.kind import Json, Key, Kind
from perdure.apis.resource import Column, Condition, Model, Resource, Status
from perdure.conditions import report_conditions, with_condition
from perdure.context import Context, parse
from perdure.controller import Controller, Gauge, Permission
from perdure.effects import Effect, effect
from perdure.errors import Failed, Refused, Waiting
from perdure.kube.errors import ApiError
from perdure.kube.objects import annotations_of, dig, finalizers_of, labels_of, suspended, terminating, timestamp
from perdure.kube.patches import Exactly
from perdure.kube.store import Index
from perdure.owned import children
from perdure.redaction import conceal
from perdure.report import Problem, Report
from perdure.settings import CommaList, Duration, Settings
from perdure.steps import Stage, Step, Workflow, add_finalizer, step
from perdure.watches import View, Watch

__all__ = [
    "ApiError",
    "Column",
    "CommaList",
    "Condition",
    "Context",
    "Controller",
    "Duration",
    "Effect",
    "Exactly",
    "Failed",
    "Gauge",
    "Index",
    "Json",
    "Key",
    "Kind",
    "Model",
    "Permission",
    "Problem",
    "Refused",
    "Report",
    "Resource",
    "Settings",
    "Stage",
    "Status",
    "Step",
    "View",
    "Waiting",
    "Watch",
    "Workflow",
    "add_finalizer",
    "annotations_of",
    "children",
    "conceal",
    "dig",
    "effect",
    "finalizers_of",
    "labels_of",
    "parse",
    "report_conditions",
    "step",
    "suspended",
    "terminating",
    "timestamp",
    "with_condition",
]
