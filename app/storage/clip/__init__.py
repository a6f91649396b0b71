"""Clips: raw frames with all that is needed to restore them. docs/clips.md describes the format."""
