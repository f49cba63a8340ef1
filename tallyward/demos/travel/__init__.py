"""The travel-booking demo."""
