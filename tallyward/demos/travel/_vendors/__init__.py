"""What is simulated in the demo: an airline, a hotel agency and a bank, which share one database.

They know nothing of the controller, and behave as real vendors do: offers expire and sell out, and a request
repeated with the same key has its effect once.
"""
