"""Everyday pipelines, timed from Python beside the fastest peers."""
