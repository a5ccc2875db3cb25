"""Plans for PDDL tasks, from a relational policy or a language model."""

from anabranch.planning.blocksworld import blocksworld
from anabranch.planning.environment import Environment
from anabranch.planning.planner import Planner
from anabranch.planning.task import Task
from anabranch.planning.wording import Wording

__all__ = ["Environment", "Planner", "Task", "Wording", "blocksworld"]
