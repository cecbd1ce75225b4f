"""Builds `report.html`, and the sections of it that both methods share."""
