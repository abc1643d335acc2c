"""Recordings like the paper's, computed from the acoustics of a room with people in it."""

from .lab import LABS, Lab
from .lab_file import open_lab
from .takes import TakePlan, plan_takes, render_take

__all__ = ["LABS", "Lab", "TakePlan", "open_lab", "plan_takes", "render_take"]
