"""The wire between a controller and its workers. `make protos` regenerates the `_pb2` files."""

EXTENSION = "urn:tallyward:grant:v1"
"""The URI of the A2A extension that carries a task's grant."""
