"""From a video to facial features, with the networks of MediaPipe's Face Landmarker."""
