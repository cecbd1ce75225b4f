"""A client for any OpenAI-compatible language model server."""
