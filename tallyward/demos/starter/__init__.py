"""The project that `tallyward init` writes."""
