"""The travel demo: a planner that books flights and a hotel through agents that it finds by their cards."""

from tallyward.demos.travel._faults import FAULTS
from tallyward.demos.travel._flights import flights
from tallyward.demos.travel._hotels import hotels
from tallyward.demos.travel._payments import payments
from tallyward.demos.travel._planner import planner
from tallyward.demos.travel._report import report
from tallyward.demos.travel._vendors._database import count_at_vendors

REQUEST = "From Berlin, book me flights and a hotel for 7 days in Tokyo in March, within €1,500."

__all__ = ["FAULTS", "REQUEST", "count_at_vendors", "flights", "hotels", "payments", "planner", "report"]
