"""Reading a trip out of free text, with no model.

Each module takes one kind of phrase out of the text, so that later ones cannot misread it. What is missing
or has several meanings becomes a question; nothing is guessed.
"""

from tallyward.demos.travel._reading._request import read_request
from tallyward.demos.travel._reading._text import Question

__all__ = ["Question", "read_request"]
