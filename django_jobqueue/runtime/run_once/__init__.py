"""Run Once, in the process of whoever asks for it."""
