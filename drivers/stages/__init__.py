"""Motorised sample stages. docs/stages.md describes them."""
