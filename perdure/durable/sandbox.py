"""The sandbox that the workflow runs in, on workers and in replays alike."""

from __future__ import annotations

from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions


def runner() -> SandboxedWorkflowRunner:
    # Importing the library afresh for every run would triple a run's cost in CPU and memory.
    return SandboxedWorkflowRunner(restrictions=SandboxRestrictions.default.with_passthrough_modules("perdure"))
