"""The names that `spreadgate` exports. A program written against them keeps working in later releases."""

from audit.formats.candidates import sample_formats
from audit.formats.filling import fill
from audit.formats.format import Format
from audit.formats.grammar import Grammar
from audit.icl.data import ParallelText
from audit.icl.evaluation import evaluate
from audit.icl.results import Evaluation
from audit.icl.settings import EvalSettings, load_eval_settings
from audit.models.interface import (
    Failure,
    Generation,
    GenerationRequest,
    Likelihoods,
    Message,
    Model,
    ScoringRequest,
)
from audit.models.local.embedding import Embedder
from audit.models.local.loading import LoadOptions
from audit.models.local.model import LocalModel
from audit.models.local.perplexity import measure_perplexity
from audit.models.opening import open_model
from audit.offline.runs import read_run
from audit.reasoning.offline import audit_reasoning
from audit.reasoning.records import ReasoningResult, ReasoningSettings
from audit.reasoning.verdicts import Judge
from audit.report.page import render_report
from audit.spread.comparison import ModelComparison, compare_models
from audit.spread.records import SpreadResult
from audit.spread.run import measure_spread
from audit.spread.saving import Setup, load_spread_run, save_spread_run
from audit.spread.settings import SpreadSettings
from audit.spread.task import ChatMessage, SpreadTask, load_spread_task, read_template
from audit.templates.declared import declare
from audit.templates.template import Template
from policies.errors import InputError, RunError, SpreadgateError

__all__ = [
    "ChatMessage",
    "Embedder",
    "EvalSettings",
    "Evaluation",
    "Failure",
    "Format",
    "Generation",
    "GenerationRequest",
    "Grammar",
    "InputError",
    "Judge",
    "Likelihoods",
    "LoadOptions",
    "LocalModel",
    "Message",
    "Model",
    "ModelComparison",
    "ParallelText",
    "ReasoningResult",
    "ReasoningSettings",
    "RunError",
    "ScoringRequest",
    "Setup",
    "SpreadResult",
    "SpreadSettings",
    "SpreadTask",
    "SpreadgateError",
    "Template",
    "audit_reasoning",
    "compare_models",
    "declare",
    "evaluate",
    "fill",
    "load_eval_settings",
    "load_spread_run",
    "load_spread_task",
    "measure_perplexity",
    "measure_spread",
    "open_model",
    "read_run",
    "read_template",
    "render_report",
    "sample_formats",
    "save_spread_run",
]
