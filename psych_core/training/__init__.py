"""The one trainer, and what a method hands to it."""
