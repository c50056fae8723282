"""Results as people read them: terminal output and plots."""
