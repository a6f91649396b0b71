"""The `uncomb` command."""
