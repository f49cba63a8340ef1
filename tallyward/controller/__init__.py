"""The controller: a thin asyncio shell that commits what `kernel` decides, and only then acts on it."""
