"""How to compute a graph: its passes, its tiles and their launches, recorded as a program."""

from vicinal._plan.choice import best_device
from vicinal._plan.planner import plan, plan_box_sums
from vicinal._plan.program import Program
from vicinal._plan.views import Layout

__all__ = ["Layout", "Program", "best_device", "plan", "plan_box_sums"]
