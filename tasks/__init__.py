"""The stages, which are Prefect tasks inside a flow run. No pixels pass between them."""

import sys
from typing import Any

from clipkiln.util import telemetry

telemetry.switch_off()


def in_prefect_run() -> bool:
    context: Any = sys.modules.get("prefect.context")  # importing it only to ask takes seconds
    return bool(context and (context.FlowRunContext.get() or context.TaskRunContext.get()))
