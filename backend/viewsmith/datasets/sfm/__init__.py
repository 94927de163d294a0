"""Structure from motion: cameras for bare photographs."""
