"""Loop detection: repetition without new information, judged move by move and with no model."""

from tallyward._loops.chains import judge_chain
from tallyward._loops.checksum import condensed, without_stamps
from tallyward._loops.detector import Detector
from tallyward._loops.values import Finding, Move, Thresholds

__all__ = ["Detector", "Finding", "Move", "Thresholds", "condensed", "judge_chain", "without_stamps"]
