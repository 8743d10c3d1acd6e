"""Names for functions and classes, so that another workflow or process can find the same code."""

import pkgutil
from typing import Any

from sagaflow.domain.errors import SkillError


def reference(thing: Any) -> str:
    if "<" in thing.__qualname__:
        raise SkillError(f"{thing.__name__} is defined inside a function. Move it to the top level of its module.")
    return f"{thing.__module__}:{thing.__qualname__}"


def resolve(target: str) -> Any:
    return pkgutil.resolve_name(target)


def require(*targets: str) -> None:
    """For the start of a workflow. An ImportError fails only its task, so the run waits until the import works."""
    for target in filter(None, targets):
        try:
            resolve(target)
        except (Exception, SystemExit) as error:
            raise ImportError(f"{type(error).__name__}: {error}") from error
