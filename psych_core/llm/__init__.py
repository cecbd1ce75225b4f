"""Language-model stages: one client for any OpenAI-compatible server, and local speech recognition."""
