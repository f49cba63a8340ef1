"""What is real in the demo: airports, distances, time zones, cities and exchange rates."""
