"""Reads tables and documents, and writes outputs and stored models."""
