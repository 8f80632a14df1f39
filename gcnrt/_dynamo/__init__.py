"""Every private name of Dynamo and Inductor that gcnrt uses. tests/test_dynamo.py checks what is relied on.

They are apart from `_compat`, because importing them takes seconds.
"""

from gcnrt._dynamo.conversions import apart, around_conversions, counting_work, is_fullgraph, leave_out, uncompiled
from gcnrt._dynamo.errors import (
    FAILURES,
    RESTARTS,
    TooManyCompilations,
    Unsupported,
    cause_of,
    explanation_of,
    stack_of,
)
from gcnrt._dynamo.graphs import (
    ASSERT,
    ASSERT_SCALAR,
    CHECKPOINT,
    OPERATOR_HOMES,
    autocast_off,
    copy_identity,
    copy_source,
    data_of,
    effect_of_trace,
    enter_autocast,
    exit_autocast,
    fake_mode,
    inductor,
    is_higher_order,
    set_grad_enabled,
    starts_transform,
    traced_code,
)
from gcnrt._dynamo.patches import REFUSE_FUNCTIONS, Measures, reading

__all__ = [
    "ASSERT",
    "ASSERT_SCALAR",
    "CHECKPOINT",
    "FAILURES",
    "Measures",
    "OPERATOR_HOMES",
    "REFUSE_FUNCTIONS",
    "RESTARTS",
    "TooManyCompilations",
    "Unsupported",
    "apart",
    "around_conversions",
    "autocast_off",
    "cause_of",
    "copy_identity",
    "copy_source",
    "counting_work",
    "data_of",
    "effect_of_trace",
    "enter_autocast",
    "exit_autocast",
    "explanation_of",
    "fake_mode",
    "inductor",
    "is_fullgraph",
    "is_higher_order",
    "leave_out",
    "reading",
    "set_grad_enabled",
    "stack_of",
    "starts_transform",
    "traced_code",
    "uncompiled",
]
