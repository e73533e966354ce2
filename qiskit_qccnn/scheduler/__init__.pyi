from .job import JobsPending
from .scheduler import PatchScheduler
from .steps import Usage

__all__ = ["JobsPending", "PatchScheduler", "Usage"]
