from dataclasses import dataclass, field

from pydantic import BaseModel, ConfigDict, Field

from sagaflow import LongText, Result

from ..deep_qa.models import Finding
from ..patterns.checks import CheckArgument, TimeoutArgument
from ..patterns.tampering import MayChangeArgument
from ..team.models import Workers


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    idea: LongText = Field(min_length=1, max_length=20_000, description="What you want, however rough")
    check: CheckArgument = ""
    n_workers: Workers = 3
    max_fix_iters: int = Field(3, ge=0, le=10, description="The most rounds of fixes, in execute and in verify")
    timeout: TimeoutArgument = 600
    may_change: MayChangeArgument = []


@dataclass
class Journey:
    stages: dict[str, Result] = field(default_factory=dict)
    """The result of each skill that was called, by its stage."""
    defects: list[Finding] = field(default_factory=list)
    """The serious ones that QA confirmed."""
    gaps: list[str] = field(default_factory=list)
    """Lines of Markdown."""
