"""Computes facial features from a video, with the networks of MediaPipe's Face Landmarker."""
