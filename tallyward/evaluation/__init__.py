"""Measuring Tallyward and its agents on recorded runs."""
